#include "symbol/file_identity.h"

#include "base/hash.h"
#include "base/log.h"
#include "elf/elf_symbols.h"
#include "symbol/debug_file.h"

constexpr uint64_t MAX_HASHED_SIZE = 128 << 20;
constexpr uint64_t CHUNK_SIZE = 64 << 10;
/* The low byte of an identity is this plus its kind. */
constexpr uint8_t KIND_TAG = 0xf8;

static struct error *hash_bytes(const struct elf_file *elf, uint64_t offset, uint64_t size,
				uint64_t *hash)
{
	scoped(buffer) struct buffer chunk = {};

	for (uint64_t hashed_size = 0; hashed_size < size; hashed_size += chunk.size) {
		TRY(elf_file_read(elf, offset + hashed_size, MIN(size - hashed_size, CHUNK_SIZE),
				  &chunk));
		*hash = XXH3_64bits_withSeed(chunk.data, chunk.size, *hash);
	}
	return nullptr;
}

static bool is_loaded_section(const Elf64_Shdr *section)
{
	return (section->sh_flags & SHF_ALLOC) && section->sh_type != SHT_NOBITS &&
	       section->sh_size;
}

/* Saturates above MAX_HASHED_SIZE, since malformed sections can overlap or have any size. */
static uint64_t get_loaded_size(const struct elf_file *elf)
{
	uint64_t size = 0;

	vector_for_each(section, &elf->sections)
		if (is_loaded_section(section))
			size += MIN(section->sh_size, MAX_HASHED_SIZE + 1);
	return size;
}

/* strip may change the program headers and file offsets, but none of these bytes. */
static struct error *hash_loaded_sections(const struct elf_file *elf, uint64_t *hash)
{
	if (get_loaded_size(elf) > MAX_HASHED_SIZE)
		return error_create(
			EFBIG,
			"allocated sections: expected at most 128 MiB, got at least %zu bytes",
			get_loaded_size(elf));
	vector_for_each(section, &elf->sections) {
		if (!is_loaded_section(section))
			continue;
		*hash = XXH3_64bits_withSeed(&section->sh_addr, sizeof(section->sh_addr), *hash);
		TRY(hash_bytes(elf, section->sh_offset, section->sh_size, hash));
	}
	return nullptr;
}

/* A sum, because strip reorders the symbol table. */
static struct error *hash_function_symbols(const struct elf_file *elf, uint64_t *hash)
{
	constexpr size_t max_name_length = 4096;
	scoped(elf_symbols) struct elf_symbols symbols = {};

	TRY(elf_symbols_read_full(elf, &symbols));
	for (size_t i = 0; i < elf_symbols_get_count(&symbols); i++) {
		Elf64_Sym symbol = elf_symbols_get(&symbols, i);
		const char *name = symbols.names.data + symbol.st_name;

		if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF)
			*hash += XXH3_64bits_withSeed(name, strnlen(name, max_name_length),
						      symbol.st_value);
	}
	return nullptr;
}

static uint64_t hash_inode(const struct stat *status)
{
	const uint64_t fields[] = {status->st_ino,	   status->st_size,
				   status->st_mtim.tv_sec, status->st_mtim.tv_nsec,
				   status->st_ctim.tv_sec, status->st_ctim.tv_nsec};

	return XXH3_64bits(fields, sizeof(fields));
}

static uint64_t make_identity(enum identity_kind kind, uint64_t hash)
{
	return hash << 8 | (KIND_TAG + kind);
}

uint64_t file_identity_make_opaque(uint64_t hash)
{
	return make_identity(IDENTITY_NONE, hash);
}

enum identity_kind file_identity_get_kind(uint64_t identity)
{
	uint8_t kind = identity - KIND_TAG;

	return kind < IDENTITY_KIND_COUNT ? kind : IDENTITY_NONE;
}

uint64_t file_identity_compute_for_candidate(const struct elf_file *candidate,
					     enum identity_kind kind)
{
	uint64_t size = candidate->status.st_size;
	uint64_t hash = 0;
	uint32_t checksum;

	switch (kind) {
	case IDENTITY_DEBUGLINK:
		return debug_file_compute_checksum(candidate, &checksum) ?
			       make_identity(kind, checksum) :
			       0;
	case IDENTITY_INODE:
		return make_identity(kind, hash_inode(&candidate->status));
	case IDENTITY_FILE:
		if (size > MAX_HASHED_SIZE ||
		    log_debug_error(hash_bytes(candidate, 0, size, &hash)))
			return 0;
		return make_identity(kind, hash);
	case IDENTITY_SYMBOLS:
	case IDENTITY_SECTIONS:
		if (log_debug_error(hash_loaded_sections(candidate, &hash)) ||
		    (kind == IDENTITY_SYMBOLS &&
		     log_debug_error(hash_function_symbols(candidate, &hash))))
			return 0;
		return make_identity(kind, hash);
	default:
		return 0;
	}
}

uint64_t file_identity_compute(const struct elf_file *elf)
{
	bool has_dwarf = debug_file_has_dwarf(elf);
	enum identity_kind kind = IDENTITY_SECTIONS;
	uint32_t checksum;

	if (!has_dwarf && debug_file_get_link_checksum(elf, &checksum))
		return make_identity(IDENTITY_DEBUGLINK, checksum);
	if ((uint64_t)elf->status.st_size > MAX_HASHED_SIZE)
		kind = IDENTITY_INODE;
	else if (has_dwarf || !get_loaded_size(elf))
		kind = IDENTITY_FILE;
	else if (elf_file_find_section(elf, ".symtab"))
		kind = IDENTITY_SYMBOLS;
	return file_identity_compute_for_candidate(elf, kind);
}
