/*
 * The order of stubs depends on the linker, so each stub is decoded and its GOT slot is looked up
 * in the relocations.
 */
#include "symbol/plt.h"

#include "base/log.h"
#include "base/reader.h"

enum {
	MAX_PLT_SIZE = 8 << 20,
	STUB_ALIGNMENT = 8,
	RELOCATION_BATCH_SIZE = 2048,
	MAX_RELOCATIONS = 16 << 20,
};

struct machine {
	uint16_t id;
	uint32_t max_stub_size;
	uint32_t relative, indirect, jump_slot, global_data; /* relocation types */
	/* Returns the GOT slot of the stub at `address`, or 0. */
	uint64_t (*decode)(struct reader code, uint64_t address, uint64_t got);
};

static uint64_t decode_x86_64(struct reader code, uint64_t address, uint64_t got)
{
	const uint8_t *start = code.at;

	reader_skip_prefix(&code, "\xf3\x0f\x1e\xfa"); /* endbr64 */
	if (reader_skip_prefix(&code, "\x41\xbb"))     /* mold: mov $index, %r11d */
		reader_read_u32(&code);
	reader_skip_prefix(&code, "\xf2");	    /* bnd */
	if (!reader_skip_prefix(&code, "\xff\x25")) /* jmp *slot(%rip) */
		return 0;

	int32_t displacement = (int32_t)reader_read_u32(&code);

	return address + (code.at - start) + displacement;
}

static uint64_t decode_i386(struct reader code, uint64_t address, uint64_t got)
{
	reader_skip_prefix(&code, "\xf3\x0f\x1e\xfb"); /* endbr32 */
	if (reader_skip_prefix(&code, "\xb9"))	       /* mold: mov $offset, %ecx */
		reader_read_u32(&code);
	if (reader_skip_prefix(&code, "\xff\x25")) /* jmp *slot */
		return reader_read_u32(&code);
	if (reader_skip_prefix(&code, "\xff\xa3")) /* jmp *offset(%ebx) */
		return (uint32_t)(got + reader_read_u32(&code));
	return 0;
}

static uint64_t decode_arm64(struct reader code, uint64_t address, uint64_t got)
{
	if (reader_skip_prefix(&code, "\x5f\x24\x03\xd5")) /* bti c */
		address += 4;

	uint32_t adrp = reader_read_u32(&code); /* adrp x16, page */
	uint32_t load = reader_read_u32(&code); /* ldr x17, [x16, offset] */

	if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
		return 0;

	uint32_t pages = ((adrp >> 5) & 0x7ffff) << 2 | ((adrp >> 29) & 3);
	int64_t displacement = (int64_t)(int32_t)(pages << 11) * 2;

	return (address & ~UINT64_C(0xfff)) + displacement + ((load >> 10) & 0xfff) * 8;
}

static const struct machine machines[] = {
	{EM_X86_64, 16, R_X86_64_RELATIVE, R_X86_64_IRELATIVE, R_X86_64_JUMP_SLOT,
	 R_X86_64_GLOB_DAT, decode_x86_64},
	{EM_386, 16, R_386_RELATIVE, R_386_IRELATIVE, R_386_JMP_SLOT, R_386_GLOB_DAT, decode_i386},
	{EM_AARCH64, 24, R_AARCH64_RELATIVE, R_AARCH64_IRELATIVE, R_AARCH64_JUMP_SLOT,
	 R_AARCH64_GLOB_DAT, decode_arm64},
};

struct plt_reader {
	const struct elf_file *elf;
	const struct machine *machine;
	plt_stubs *stubs;
	uint64_t got;
	size_t unresolved_count;
	size_t relocations_read;
	struct buffer bytes;
};

/* Returns the value of %ebx in position-independent i386 code. */
static uint64_t get_got_address(struct plt_reader *plt)
{
	const Elf64_Shdr *stubs = elf_file_find_section(plt->elf, ".plt");
	const Elf64_Shdr *got = elf_file_find_section(plt->elf, ".got.plt");

	got = got ? got : elf_file_find_section(plt->elf, ".got");
	if (!got || !stubs ||
	    log_debug_error(elf_file_read(plt->elf, stubs->sh_offset, MIN(stubs->sh_size, 16),
					  &plt->bytes)))
		return got ? got->sh_addr : 0;

	struct reader header = reader_make(plt->bytes.data, plt->bytes.size);

	/* mold's PLT header: endbr32; push %ecx; lea (.got.plt + 4)(%ebx), %ecx */
	if (reader_skip_prefix(&header, "\xf3\x0f\x1e\xfb\x51\x8d\x8b"))
		return got->sh_addr + 4 - reader_read_u32(&header);
	return got->sh_addr;
}

static struct error *decode_section(struct plt_reader *plt, const char *name)
{
	const Elf64_Shdr *section = elf_file_find_section(plt->elf, name);
	struct plt_stub *previous = nullptr;

	if (!section)
		return nullptr;
	TRY(elf_file_read(plt->elf, section->sh_offset, MIN(section->sh_size, MAX_PLT_SIZE),
			  &plt->bytes));

	for (size_t offset = 0; offset < plt->bytes.size; offset += STUB_ALIGNMENT) {
		size_t size = MIN(plt->bytes.size - offset, plt->machine->max_stub_size);
		struct plt_stub stub = {.start = section->sh_addr + offset, .size = size};

		stub.slot = plt->machine->decode(reader_make(plt->bytes.data + offset, size),
						 stub.start, plt->got);
		if (!stub.slot)
			continue;
		if (previous)
			previous->size = MIN(previous->size, stub.start - previous->start);
		vector_push(plt->stubs, stub);
		previous = &plt->stubs->items[plt->stubs->count - 1];
	}
	return nullptr;
}

static int compare_slots(const void *first, const void *second)
{
	return COMPARE(((const struct plt_stub *)first)->slot,
		       ((const struct plt_stub *)second)->slot);
}

/* Without an addend, the resolver's address is stored in the slot. */
static struct error *read_slot(const struct elf_file *elf, struct plt_stub *stub)
{
	scoped(buffer) struct buffer slot = {0};

	TRY(elf_file_read_at_address(elf, stub->slot, elf->is_64_bit ? 8 : 4, &slot));
	memcpy(&stub->resolver, slot.data, slot.size);
	return nullptr;
}

static Elf64_Rela read_relocation(const struct elf_file *elf, struct reader entry)
{
	Elf64_Rela relocation = {0};

	if (elf->is_64_bit) {
		relocation.r_offset = reader_read_u64(&entry);
		relocation.r_info = reader_read_u64(&entry);
		relocation.r_addend = (int64_t)reader_read_u64(&entry);
	} else {
		relocation.r_offset = reader_read_u32(&entry);

		uint32_t info = reader_read_u32(&entry);

		relocation.r_info = ELF64_R_INFO(ELF32_R_SYM(info), ELF32_R_TYPE(info));
		relocation.r_addend = reader_read_u32(&entry);
	}
	return relocation;
}

static struct error *apply_relocation(struct plt_reader *plt, Elf64_Rela relocation)
{
	const struct machine *machine = plt->machine;
	uint32_t type = ELF64_R_TYPE(relocation.r_info);

	if (type != machine->jump_slot && type != machine->global_data && type != machine->indirect)
		return nullptr;

	struct plt_stub *stub =
		bsearch(&(struct plt_stub){.slot = relocation.r_offset}, plt->stubs->items,
			plt->stubs->count, sizeof(*stub), compare_slots);

	if (!stub || !plt->unresolved_count)
		return nullptr;
	plt->unresolved_count--;
	if (type != machine->indirect)
		stub->symbol = ELF64_R_SYM(relocation.r_info);
	else if (relocation.r_addend)
		stub->resolver = relocation.r_addend;
	else
		return read_slot(plt->elf, stub);
	return nullptr;
}

/* Reads backwards, since linkers put the relative relocations, which can be megabytes, first. */
static struct error *read_relocations(struct plt_reader *plt, const Elf64_Shdr *section)
{
	size_t size = (plt->elf->is_64_bit ? 8 : 4) * (section->sh_type == SHT_RELA ? 3 : 2);
	uint64_t remaining = section->sh_size / size;

	while (remaining && plt->unresolved_count && plt->relocations_read < MAX_RELOCATIONS) {
		size_t count = MIN(remaining, RELOCATION_BATCH_SIZE);

		remaining -= count;
		plt->relocations_read += count;
		TRY(elf_file_read(plt->elf, section->sh_offset + remaining * size, count * size,
				  &plt->bytes));
		for (size_t i = 0; i < count; i++) {
			Elf64_Rela relocation = read_relocation(
				plt->elf, reader_make(plt->bytes.data + i * size, size));

			if (ELF64_R_TYPE(relocation.r_info) == plt->machine->relative)
				remaining = 0;
			TRY(apply_relocation(plt, relocation));
		}
	}
	return nullptr;
}

static struct error *read_stubs(struct plt_reader *plt)
{
	static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};

	plt->got = plt->machine->id == EM_386 ? get_got_address(plt) : 0;
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		TRY(decode_section(plt, sections[i]));
	vector_sort(plt->stubs, compare_slots);
	plt->unresolved_count = plt->stubs->count;
	for (size_t i = plt->elf->sections.count; i--;) {
		const Elf64_Shdr *section = &plt->elf->sections.items[i];

		if ((section->sh_type == SHT_RELA || section->sh_type == SHT_REL) &&
		    (section->sh_flags & SHF_ALLOC))
			TRY(read_relocations(plt, section));
	}
	return nullptr;
}

struct error *plt_read(const struct elf_file *elf, plt_stubs *out)
{
	struct plt_reader plt = {.elf = elf, .stubs = out};

	for (size_t i = 0; i < ARRAY_SIZE(machines); i++)
		if (machines[i].id == elf->machine)
			plt.machine = &machines[i];

	struct error *err = plt.machine ? read_stubs(&plt) : nullptr;

	buffer_release(&plt.bytes);
	return err;
}
