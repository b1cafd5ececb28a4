#include "pipeline/native_namer.h"

#include <inttypes.h>

#include "symbol/demangle.h"
#include "symbol/file_identity.h"
#include "symbol/function_name.h"

constexpr size_t MAX_BUILD_ID_COUNT = 8192;

void native_name_cache_clear_ids(struct native_name_cache *cache)
{
	id_cache_deinit(&cache->names);
	buffer_release(&cache->text);
}

void native_name_cache_deinit(struct native_name_cache *cache)
{
	native_name_cache_clear_ids(cache);
	id_cache_deinit(&cache->code_sizes);
}

/*
 * Some builds use one build id for every version of a program, as Go does with -buildid=redacted.
 * Source lines are keyed by path and build id, so only the first version is stored with the id.
 */
static bool has_own_build_id(const struct native_namer *namer)
{
	const struct elf_file *elf = namer->file->binary->file.elf;
	const char *path = binary_get_path(namer->file->binary);
	struct id_cache *sizes = &namer->cache->code_sizes;
	uint64_t id = XXH3_64bits(elf->build_id.bytes, elf->build_id.size);
	uint32_t size = elf_file_get_code_size(elf);

	if (sizes->table.count >= MAX_BUILD_ID_COUNT)
		id_cache_deinit(sizes);
	id_cache_reserve(sizes, 1);

	uint32_t *first_size =
		id_cache_get_or_insert(sizes, 1, XXH3_64bits_withSeed(path, strlen(path), id));

	*first_size = *first_size ?: size;
	return *first_size == size;
}

static module_id add_module(const struct native_namer *namer, struct profile *profile)
{
	const struct binary *binary = namer->file->binary;
	const struct elf_file *elf = binary->file.elf;
	const struct file_key *key = &binary->first_mapping->key;
	const struct build_id *build_id = elf ? &elf->build_id : &key->build_id;
	size_t id_size = elf && build_id->size && !has_own_build_id(namer) ? 0 : build_id->size;
	const Elf64_Phdr *segment = namer->file->first_code_segment;
	struct module module = {
		.path = profile_add_string(profile, binary_get_path(binary)),
		.build_id = profile_add_bytes(profile, build_id->bytes, id_size),
	};

	if (namer->file->identity)
		module.identity = namer->file->identity;
	else if (!id_size)
		module.identity = file_identity_make_opaque(
			binary->identity ? XXH3_64bits(binary->identity, strlen(binary->identity)) :
					   XXH3_64bits(key, sizeof(*key)));
	if (segment) {
		module.file_offset = segment->p_offset - segment->p_offset % getpagesize();
		module.load_bias = segment->p_vaddr - segment->p_offset;
	}
	return profile_add_module(profile, &module);
}

/* A function is sampled at many addresses, and demangling costs as much as one sample. */
static string_id get_function_name(struct native_namer *namer, const struct symbol *symbol,
				   struct profile *profile)
{
	struct native_name_cache *cache = namer->cache;

	id_cache_reserve(&cache->names, 1);

	string_id *name = id_cache_get_or_insert(&cache->names, namer->serial, symbol->start);

	if (!*name) {
		format_function_name(namer->file->symbols, symbol, &cache->text);
		*name = profile_add_bytes(profile, cache->text.data, cache->text.size);
	}
	return *name;
}

static void set_name_from_address(struct native_namer *namer, struct frame *frame,
				  struct profile *profile)
{
	struct buffer *text = &namer->cache->text;

	if (namer->file->cfi)
		cfi_table_find_function_start(namer->file->cfi, frame->address,
					      &frame->function_start);
	text->size = 0;
	buffer_printf(text, "%s+0x%" PRIx64, basename(binary_get_path(namer->file->binary)),
		      frame->function_start);
	frame->name = profile_add_bytes(profile, text->data, text->size);
	frame->unnamed = true;
}

static void request_lines(struct native_namer *namer, const struct frame *frame)
{
	struct line_service *lines = namer->cache->lines;

	if (!namer->is_in_line_service && namer->file->binary->file.elf)
		namer->line_file = line_service_add_file(
			lines, frame->module, namer->file->binary->file.elf, &namer->file->debug);
	namer->is_in_line_service = true;
	if (namer->line_file)
		line_service_query_frame(lines, namer->line_file, frame);
}

struct frame native_namer_describe_frame(struct native_namer *namer, uint64_t address,
					 struct naming *naming)
{
	struct frame frame = {.address = address, .function_start = address, .kind = FRAME_NATIVE};
	size_t resolved_count = naming->resolved_symbols.count;
	struct symbol symbol;

	if (namer->module_generation != naming->generation) {
		namer->module = add_module(namer, naming->profile);
		namer->module_generation = naming->generation;
	}
	frame.module = namer->module;
	if (namer->file->symbols && symtab_find(namer->file->symbols, address, &symbol)) {
		frame.function_start = symbol.start;
		frame.name = get_function_name(namer, &symbol, naming->profile);
		frame.unnamed = is_mangled_name(profile_get_string(naming->profile, frame.name));
	}
	registry_for_each(runtime, runtime) {
		void *binary = namer->file->runtime_binaries[runtime - runtime_list];

		if (binary && (*runtime)->describe_frame)
			(*runtime)->describe_frame(binary, &frame, naming);
	}
	if (!frame.name)
		set_name_from_address(namer, &frame, naming->profile);
	if (naming->resolved_symbols.count == resolved_count)
		request_lines(namer, &frame);
	return frame;
}

void native_namer_deinit(struct native_namer *namer)
{
	if (namer->line_file)
		line_service_drop_file(namer->cache->lines, namer->line_file);
}
