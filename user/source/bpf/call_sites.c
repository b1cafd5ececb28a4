#include "source/bpf/call_sites.h"

#include <inttypes.h>

#include "abi/timed_call.h"
#include "source/bpf/function_search.h"
#include "source/bpf/usdt.h"
#include "unwind/arch.h"
#include "unwind/cfi/entry.h"
#include "unwind/cfi/program.h"
#include "unwind/cfi/table.h"
#include "unwind/inference/machine_code.h"

enum { MAX_FRAGMENT_COUNT = 64, MAX_FUNCTION_SIZE = 16 << 20, MAX_DIRECT_CALLERS = 256 };

struct site_finder {
	struct code_source source;
	const struct elf_file *elf;
	const struct arch *arch;
	struct cfi_table *cfi;
	struct code *code;
	probe_sites *sites;
	/* Of the current function: */
	struct code_range function;
	uint64_t entry_address; /* of its ROLE_ENTRY site */
	code_ranges fragments;	/* the function, and the cold parts that it jumps to */
	bool is_go;
	bool has_tail_call;
};

static void site_finder_release(struct site_finder *finder)
{
	cfi_table_destroy(finder->cfi);
	free(finder->code);
	vector_deinit(&finder->fragments);
}

static enum lookup read_code(struct code_source *source, const struct code_region *region,
			     uint64_t address, size_t size, uint8_t *out)
{
	const struct elf_file *elf = container_of(source, struct site_finder, source)->elf;
	scoped(buffer) struct buffer bytes = {};

	memset(out, 0, size);
	vector_for_each(segment, &elf->segments) {
		uint64_t start = MAX(address, segment->p_vaddr);
		uint64_t end = MIN(address + size, segment->p_vaddr + segment->p_filesz);

		if (!elf_segment_is_executable(segment) || start >= end)
			continue;

		struct error *err = elf_file_read_at_address(elf, start, end - start, &bytes);

		error_destroy(err);
		if (err)
			return LOOKUP_ABSENT;
		memcpy(out + (start - address), bytes.data, MIN(bytes.size, end - start));
	}
	return LOOKUP_FOUND;
}

/* Returns false if there is no valid instruction at `address`. */
static bool decode_instruction(struct site_finder *finder, uint64_t address,
			       struct instruction *out)
{
	finder->code->budget = CODE_BUDGET;
	code_decode(finder->code, address, out);
	/* The valid one-byte traps of x86 are int3 and hlt. */
	return out->flow != FLOW_STOP || out->size > 1 ||
	       code_matches(finder->code, address, "\xcc", 1) ||
	       code_matches(finder->code, address, "\xf4", 1);
}

static bool range_contains(struct code_range range, uint64_t address)
{
	return address - range.start < range.size;
}

static bool is_jump(const struct instruction *instruction)
{
	return instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH;
}

/* A breakpoint inside an instruction or in data would corrupt the target. */
static bool decodes_consistently(struct site_finder *finder, struct code_range range)
{
	if (!range.size || range.size > MAX_FUNCTION_SIZE)
		return false;

	scoped(memory) bool *is_boundary = alloc_zeroed(range.size, sizeof(bool));
	scoped(vector) VECTOR(uint64_t) targets = {};
	struct instruction instruction;
	uint64_t offset = 0;

	for (; offset < range.size; offset += instruction.size) {
		if (!decode_instruction(finder, range.start + offset, &instruction))
			return false;
		is_boundary[offset] = true;
		if (is_jump(&instruction) && range_contains(range, instruction.target))
			vector_push(&targets, instruction.target);
	}
	/* glibc jumps over the lock prefix of an instruction. */
	vector_for_each(target, &targets)
		if (!is_boundary[*target - range.start] &&
		    !code_matches(finder->code, *target - 1, "\xf0", 1))
			return false;
	return offset == range.size;
}

/* Whether CFI proves that the function has a frame at `address`, so no jump there is a tail call.
 */
static bool has_frame(const struct site_finder *finder, uint64_t address)
{
	struct fde fde = {};
	struct row row;

	return cfi_table_find(finder->cfi, address, &fde) && cfi_program_run(&fde, address, &row) &&
	       (row.cfa_register != finder->arch->sp ||
		row.cfa_offset != arch_get_call_push_size(finder->arch));
}

static struct code_range find_fde_range(const struct site_finder *finder, uint64_t address)
{
	struct fde fde = {};

	return cfi_table_find(finder->cfi, address, &fde) ?
		       (struct code_range){fde.start, fde.size} :
		       (struct code_range){};
}

static void add_site(probe_sites *sites, uint64_t address, uint16_t role)
{
	vector_for_each(site, sites)
		if (site->address == address) {
			site->role |= role;
			return;
		}
	vector_push(sites, (struct probe_site){.address = address, .role = role});
}

static void add_function_site(struct site_finder *finder, uint64_t address, uint16_t role)
{
	finder->has_tail_call |= role & (ROLE_TAIL_CALL | ROLE_POSSIBLE_TAIL_CALL);
	add_site(finder->sites, address, role | (finder->is_go ? ROLE_IN_GO : 0));
}

static bool is_in_function(const struct site_finder *finder, uint64_t address)
{
	vector_for_each(fragment, &finder->fragments)
		if (range_contains(*fragment, address))
			return true;
	return false;
}

/* FLOW_RETURN includes jumps through the GOT. */
static bool is_return_instruction(struct site_finder *finder, uint64_t address,
				  const struct instruction *instruction)
{
	enum { MAX_X86_RETURN_SIZE = 3, ARM64_RETURN_BIT = 1 << 6 };

	if (finder->arch == &arch_arm64)
		return code_peek_bytes(finder->code, address)[2] & ARM64_RETURN_BIT;
	return instruction->size <= MAX_X86_RETURN_SIZE;
}

static void classify_jump(struct site_finder *finder, uint64_t address,
			  const struct instruction *jump)
{
	if (jump->target >= finder->function.start && jump->target <= finder->entry_address) {
		add_function_site(finder, address, ROLE_RESTART);
	} else if (is_in_function(finder, jump->target)) {
		return;
	} else if (has_frame(finder, address)) {
		struct code_range fragment = find_fde_range(finder, jump->target);

		if (fragment.size && finder->fragments.count < MAX_FRAGMENT_COUNT)
			vector_push(&finder->fragments, fragment);
	} else {
		add_function_site(finder, address,
				  jump->flow == FLOW_JUMP ? ROLE_TAIL_CALL :
							    ROLE_POSSIBLE_TAIL_CALL);
	}
}

static void add_exits(struct site_finder *finder, struct code_range range)
{
	struct instruction instruction;

	for (uint64_t address = range.start; range_contains(range, address);
	     address += instruction.size) {
		decode_instruction(finder, address, &instruction);
		if (is_jump(&instruction))
			classify_jump(finder, address, &instruction);
		else if (instruction.flow == FLOW_RETURN)
			add_function_site(finder, address,
					  is_return_instruction(finder, address, &instruction) ?
						  ROLE_RETURN :
						  ROLE_TAIL_CALL);
		else if (instruction.flow == FLOW_INDIRECT_JUMP && !finder->is_go &&
			 !has_frame(finder, address))
			add_function_site(finder, address, ROLE_POSSIBLE_TAIL_CALL);
	}
}

/* Whether `bytes`, at `address`, encode a direct call to `target`. They may not be an instruction.
 */
static bool resembles_call(const struct site_finder *finder, const uint8_t *bytes, uint64_t address,
			   uint64_t target)
{
	enum : uint32_t { X86_CALL = 0xe8, ARM64_BL = 0x94000000, ARM64_OFFSET_MASK = 0x3ffffff };
	uint32_t word;

	if (finder->arch == &arch_arm64) {
		memcpy(&word, bytes, sizeof(word));
		return word == (ARM64_BL | ((target - address) / 4 & ARM64_OFFSET_MASK));
	}
	memcpy(&word, bytes + 1, sizeof(word));
	return bytes[0] == X86_CALL && address + 5 + (int32_t)word == target;
}

static void add_return_sites_in(struct site_finder *finder, struct code_range caller)
{
	struct instruction call;

	if (!decodes_consistently(finder, caller))
		return;
	for (uint64_t address = caller.start; range_contains(caller, address);
	     address += call.size) {
		decode_instruction(finder, address, &call);
		if (call.flow == FLOW_CALL && call.target == finder->function.start &&
		    range_contains(caller, address + call.size))
			add_function_site(finder, address + call.size, ROLE_RETURN_SITE);
	}
}

/* The return addresses of other calls are probed when BPF reports them. */
static struct error *add_direct_return_sites(struct site_finder *finder)
{
	scoped(buffer) struct buffer text = {};
	struct code_range caller = {};
	size_t caller_count = 0;

	vector_for_each(segment, &finder->elf->segments) {
		if (!elf_segment_is_executable(segment))
			continue;
		TRY(elf_file_read(finder->elf, segment->p_offset, segment->p_filesz, &text));
		for (size_t offset = 0;
		     offset + 5 <= text.size && caller_count < MAX_DIRECT_CALLERS;
		     offset += finder->arch->instruction_alignment) {
			uint64_t address = segment->p_vaddr + offset;

			if (!resembles_call(finder, (uint8_t *)text.data + offset, address,
					    finder->function.start) ||
			    range_contains(caller, address))
				continue;
			caller = find_fde_range(finder, address);
			caller_count++;
			add_return_sites_in(finder, caller);
		}
	}
	return nullptr;
}

static struct error *add_function(struct site_finder *finder, struct code_range function)
{
	if (!function.size && find_fde_range(finder, function.start).start == function.start)
		function = find_fde_range(finder, function.start);
	finder->function = function;
	finder->has_tail_call = false;
	finder->fragments.count = 0;
	vector_push(&finder->fragments, function);
	/* The kernel must single-step endbr64, but can usually emulate the next instruction. */
	finder->entry_address =
		function.start +
		(code_matches(finder->code, function.start, "\xf3\x0f\x1e\xfa", 4) ? 4 : 0);
	add_function_site(finder, finder->entry_address, ROLE_ENTRY);
	for (size_t i = 0; i < finder->fragments.count; i++) {
		struct code_range fragment = finder->fragments.items[i];

		if (!decodes_consistently(finder, fragment))
			return error_create(
				ENOEXEC,
				"the %" PRIu64 " bytes at 0x%" PRIx64
				" do not decode as one function, so its returns are unknown",
				fragment.size, fragment.start);
		add_exits(finder, fragment);
	}
	return finder->has_tail_call ? add_direct_return_sites(finder) : nullptr;
}

struct error *call_sites_find(const struct probe_file *file, const char *name, probe_sites *out)
{
	scoped(function_search) struct function_search search = function_search_make(file);
	scoped(vector) code_ranges functions = {};
	const struct code_region region = {.end = UINT64_MAX};
	scoped(site_finder) struct site_finder finder = {
		.source.read_code = read_code,
		.elf = file->elf,
		.arch = file->elf->machine == EM_AARCH64 ? &arch_arm64 : &arch_x86_64,
		.sites = out,
	};

	TRY(function_search_find(&search, name, &functions));
	if (!functions.count)
		return nullptr;
	TRY(cfi_table_create_from_eh_frame(file->elf, &finder.cfi));
	finder.code = NEW(struct code);
	code_init(finder.code, finder.arch, &finder.source, &region);
	vector_for_each(function, &functions) {
		struct go_function go_function = {};

		finder.is_go = search.go_table &&
			       go_table_find(search.go_table, function->start, &go_function);
		if (finder.is_go && go_function.flags & GO_ASSEMBLY)
			return error_create(ENOTSUP, "it is a Go assembly function, which need not "
						     "keep its goroutine in a register");
		TRY(add_function(&finder, *function));
	}
	return nullptr;
}

struct error *call_sites_find_nonlocal_exits(const struct probe_file *file, probe_sites *out)
{
	static const struct {
		const char *name;
		enum call_role role;
	} exits[] = {
		{"_Unwind_RaiseException", ROLE_THROW},
		{"__cxa_begin_catch", ROLE_CATCH},
		{"longjmp", ROLE_LONGJMP}, /* siglongjmp and _longjmp are aliases of it */
		{"__longjmp_chk", ROLE_LONGJMP},
	};
	/* These symbols are exported, so no debug file is needed. */
	const struct probe_file without_debug_file = {file->elf, file->path};
	scoped(function_search) struct function_search search =
		function_search_make(&without_debug_file);

	for (size_t i = 0; i < ARRAY_SIZE(exits); i++) {
		scoped(vector) code_ranges functions = {};

		TRY(function_search_find(&search, exits[i].name, &functions));
		vector_for_each(function, &functions)
			add_site(out, function->start, exits[i].role);
	}
	return nullptr;
}

struct error *call_sites_find_span(const struct probe_file *file, const char *name,
				   probe_sites *out)
{
	TRY(usdt_find_sites(file->elf, "unspool_span_begin", name, out));
	vector_for_each(site, out)
		site->role = ROLE_SPAN_BEGIN;
	TRY(usdt_find_sites(file->elf, "unspool_span_end", name, out));
	vector_for_each(site, out)
		site->role = site->role ?: ROLE_SPAN_END;
	return nullptr;
}
