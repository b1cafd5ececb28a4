#include "format/dictionary.h"

#include <endian.h>
#include <md5.h>

#include "base/text.h"

enum { PAGE_BYTES = 4096 };

void dictionary_release(struct dictionary *dictionary)
{
	intern_table_release(&dictionary->texts);
	intern_table_release(&dictionary->functions);
	free(dictionary->mappings.items);
	free(dictionary->locations.items);
	free(dictionary->lines.items);
	free(dictionary->text_of_string.items);
	free(dictionary->mapping_of_module.items);
	free(dictionary->location_of_frame.items);
	free(dictionary->stack.items);
	buffer_release(&dictionary->scratch);
}

static text_id add_bytes(struct dictionary *dictionary, const char *bytes, size_t size)
{
	dictionary->scratch.size = 0;
	text_append_printable(&dictionary->scratch, bytes, size);
	return intern_add(&dictionary->texts, dictionary->scratch.data, dictionary->scratch.size);
}

text_id dictionary_add_text(struct dictionary *dictionary, const char *text)
{
	return add_bytes(dictionary, text, strlen(text));
}

text_id dictionary_add_string(struct dictionary *dictionary, string_id string)
{
	text_id *text = vector_get_or_extend(&dictionary->text_of_string, string);

	if (!*text)
		*text = add_bytes(dictionary, profile_get_string(dictionary->profile, string),
				  profile_get_string_size(dictionary->profile, string));
	return *text;
}

static text_id add_hexadecimal(struct dictionary *dictionary, string_id string)
{
	const char *bytes = profile_get_string(dictionary->profile, string);
	scoped(buffer) struct buffer digits = {0};

	for (size_t i = 0; i < profile_get_string_size(dictionary->profile, string); i++)
		buffer_printf(&digits, "%02x", (uint8_t)bytes[i]);
	return dictionary_add_text(dictionary, buffer_get_string(&digits));
}

/* Other tools identify the kernel by perf's name for it. */
static text_id add_path(struct dictionary *dictionary, const struct frame *frame, string_id path)
{
	if (frame->kind == FRAME_KERNEL && profile_get_string(dictionary->profile, path)[0] != '[')
		return dictionary_add_text(dictionary, "[kernel.kallsyms]");
	return dictionary_add_string(dictionary, path);
}

/* Returns the id of the frame's mapping, after extending its range to include the frame. */
static uint32_t add_mapping(struct dictionary *dictionary, const struct calls *calls)
{
	const struct frame *frame = calls->frame;
	const struct module *module = profile_get_module(dictionary->profile, frame->module);
	uint32_t *id = vector_get_or_extend(&dictionary->mapping_of_module, frame->module);
	uint64_t page = frame->address / PAGE_BYTES * PAGE_BYTES;

	if (!*id) {
		vector_push(&dictionary->mappings,
			    (struct dictionary_mapping){
				    .path = add_path(dictionary, frame, module->path),
				    .build_id = add_hexadecimal(dictionary, module->build_id),
				    .start = module->load_bias + module->file_offset,
			    });
		*id = dictionary->mappings.count;
	}

	struct dictionary_mapping *mapping = &dictionary->mappings.items[*id - 1];

	mapping->start = MIN(mapping->start, page);
	mapping->limit = MAX(mapping->limit, page + PAGE_BYTES);
	mapping->file_offset = mapping->start - module->load_bias;
	mapping->location_count++;
	mapping->has_lines |= calls->source.count > 0;
	return *id;
}

static text_id add_function_name(struct dictionary *dictionary, string_id name, frame_id frame,
				 size_t call_index)
{
	const char *qualifier =
		dictionary->identities ?
			identities_get_qualifier(dictionary->identities, frame, call_index) :
			"";

	if (!*qualifier)
		return dictionary_add_string(dictionary, name);

	scoped(memory) char *qualified =
		alloc_printf("%s [%s]", profile_get_string(dictionary->profile, name), qualifier);

	return dictionary_add_text(dictionary, qualified);
}

uint32_t dictionary_add_new_location(struct dictionary *dictionary, frame_id frame)
{
	struct calls calls = frame_get_calls(dictionary->profile, frame);
	struct dictionary_location location = {
		.frame = calls.frame,
		.mapping = calls.frame->module ? add_mapping(dictionary, &calls) : 0,
		.first_line = dictionary->lines.count,
		.line_count = calls.count,
	};

	for (size_t i = 0; i < calls.count; i++) {
		struct call call = calls_get(&calls, i);
		struct dictionary_function function = {
			.name = add_function_name(dictionary, call.name, frame, i),
			.file = dictionary_add_string(dictionary, call.file),
			.mapping = location.mapping,
			.kind = call.kind,
		};
		uint32_t id = intern_add(&dictionary->functions, &function, sizeof(function));

		vector_push(&dictionary->lines, (struct dictionary_line){id, call.line});
	}
	vector_push(&dictionary->locations, location);
	*vector_get_or_extend(&dictionary->location_of_frame, frame) = dictionary->locations.count;
	return dictionary->locations.count;
}

size_t dictionary_add_stack(struct dictionary *dictionary, stack_id id, uint32_t **locations)
{
	struct stack stack = profile_get_stack(dictionary->profile, id);

	*locations = vector_reserve(&dictionary->stack, stack.depth);
	for (size_t i = 0; i < stack.depth; i++)
		(*locations)[stack.depth - 1 - i] =
			dictionary_add_location(dictionary, stack.frames[i]);
	return stack.depth;
}

/*
 * A trace stores only the code segment. With GNU linkers its bias equals the first segment's. lld
 * and mold add a few pages to a base that is 0 or, in a non-PIE executable, LLD_BASE.
 */
uint64_t frame_get_image_offset(const struct profile *profile, const struct frame *frame)
{
	enum { LLD_BASE = 0x200000, LOWEST_GNU_BASE = 0x400000 };
	uint64_t bias = profile_get_module(profile, frame->module)->load_bias;

	if (bias >= LOWEST_GNU_BASE)
		return frame->address - bias;
	return frame->address - (bias >= LLD_BASE ? LLD_BASE : 0);
}

uint64_t compute_md5_prefix(const char *name)
{
	uint64_t digest[MD5_DIGEST_LENGTH / sizeof(uint64_t)];
	MD5_CTX context;

	MD5Init(&context);
	MD5Update(&context, (const uint8_t *)name, strlen(name));
	MD5Final((uint8_t *)digest, &context);
	return be64toh(digest[0]);
}
