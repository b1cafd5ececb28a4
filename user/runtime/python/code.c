#include "runtime/python/code.h"

#include "base/utf8.h"

enum { CO_OPTIMIZED = 1, CO_NEWLOCALS = 2, INSTRUCTION_SIZE = 2 };

/* Python keeps a file name's undecodable bytes as these characters. */
enum { FIRST_ESCAPED_BYTE = 0xdc80, LAST_ESCAPED_BYTE = 0xdcff };

struct text {
	struct reader characters;
	size_t width; /* 0 if the part is missing, or is not a compact str */
};

static struct text parse_text(const struct python_layout *layout, struct reader part)
{
	struct python_object object;

	if (reader_get_remaining(&part) < sizeof(object))
		return (struct text){reader_make(nullptr, 0)};
	memcpy(&object, part.at, sizeof(object));
	reader_read_bytes(&part, python_get_text_start(layout, &object));

	struct text text = {reader_read_slice(&part, python_get_text_size(layout, &object)),
			    python_get_text_width(layout, &object)};

	if (part.failed || !(python_get_text_state(layout, &object) & PYTHON_TEXT_IS_COMPACT) ||
	    text.width > 4)
		text.width = 0;
	return text;
}

static void append_utf8(struct buffer *out, uint32_t character)
{
	if (character >= FIRST_ESCAPED_BYTE && character <= LAST_ESCAPED_BYTE)
		buffer_append_char(out, (char)character);
	else
		utf8_append_code_point(out, character);
}

bool python_decode_text(const struct python_layout *layout, struct reader part, struct buffer *out)
{
	struct text text = parse_text(layout, part);

	while (text.width && reader_get_remaining(&text.characters))
		append_utf8(out, reader_read_unsigned(&text.characters, text.width));
	return text.width;
}

static uint64_t hash_text(const struct python_layout *layout, struct reader part)
{
	struct reader characters = parse_text(layout, part).characters;
	struct python_text_suffix end = {0};
	size_t suffix_size = MIN(reader_get_remaining(&characters), sizeof(end));

	memcpy(&end, characters.end - suffix_size, suffix_size);
	return python_hash_text(reader_get_remaining(&characters), &end);
}

static uint64_t hash_lines(uint64_t hash, struct reader part)
{
	reader_read_bytes(&part, PYTHON_BYTES_START);

	struct reader table =
		reader_read_slice(&part, MIN(reader_get_remaining(&part), PYTHON_MAX_PART_SIZE));

	do {
		struct python_lines_chunk chunk = {};
		size_t size = MIN(reader_get_remaining(&table), sizeof(chunk));

		if (size)
			memcpy(&chunk, reader_read_bytes(&table, size), size);
		hash = python_hash_lines_chunk(hash, &chunk);
	} while (reader_get_remaining(&table));
	return hash;
}

uint32_t python_code_compute_checksum(const struct python_layout *layout,
				      const struct reader *parts)
{
	const void *head = parts[PYTHON_HEAD].at;

	if (layout->code_version)
		return python_compute_checksum(
			layout, head, PYTHON_FIELD(uint32_t, head, layout->code_version), 0);
	return python_compute_checksum(
		layout, head,
		hash_lines(hash_text(layout, parts[PYTHON_NAME]), parts[PYTHON_LINES]),
		hash_text(layout, parts[PYTHON_FILE]));
}

uint32_t python_code_get_offset(const struct python_layout *layout,
				const struct python_frame *frame)
{
	uint32_t bytecode = (frame->code & ~(uint64_t)PYTHON_TAGS) + layout->object_prefix +
			    layout->code_bytecode;

	return layout->code_bytecode ? frame->position - bytecode :
				       frame->position * INSTRUCTION_SIZE;
}

static struct frame describe_frame(struct code_owner *owner, uint64_t offset, struct naming *naming)
{
	const struct python_code *code = container_of(owner, struct python_code, base.owner);
	bool has_started = (int32_t)offset >= 0;

	return (struct frame){
		.kind = FRAME_INTERPRETED,
		.name = profile_add_bytes(naming->profile, code->name.data, code->name.size),
		.file = profile_add_bytes(naming->profile, code->file.data, code->file.size),
		.line = has_started ? python_lines_find(&code->lines, offset) : code->first_line,
	};
}

static void destroy_owner(struct code_owner *owner, struct naming *naming)
{
	python_code_destroy(container_of(owner, struct python_code, base.owner));
}

static bool is_name(const struct buffer *name, const char *expected)
{
	return name->size == strlen(expected) && memcmp(name->data, expected, name->size) == 0;
}

struct python_code *python_code_create(const struct python_layout *layout,
				       const struct reader *parts)
{
	struct python_code *code = NEW(struct python_code);
	const void *head = parts[PYTHON_HEAD].at;
	struct reader table = parts[PYTHON_LINES];

	python_decode_text(layout, parts[PYTHON_NAME], &code->name);
	if (reader_get_remaining(&parts[PYTHON_HEAD]) < PYTHON_CODE_HEAD_SIZE || !code->name.size) {
		python_code_destroy(code);
		return nullptr;
	}
	code->base.owner =
		(struct code_owner){describe_frame, destroy_owner, code_owner_allocate_serial()};
	code->first_line = PYTHON_FIELD(uint32_t, head, layout->code_first_line);
	/* The compiler sets both or neither. */
	code->is_shim = (PYTHON_FIELD(uint32_t, head, layout->code_flags) &
			 (CO_OPTIMIZED | CO_NEWLOCALS)) == CO_OPTIMIZED;
	reader_read_bytes(&table, PYTHON_BYTES_START);
	code->starts_thread =
		is_name(&code->name, "Thread._bootstrap") || is_name(&code->name, "_bootstrap");
	code->base.is_complete =
		python_decode_text(layout, parts[PYTHON_FILE], &code->file) && !table.failed;
	if (layout->code_bytecode)
		python_lines_decode(table, code->first_line, &code->lines);
	else
		python_lines_decode_3_10(table, code->first_line, &code->lines);
	code->base.memory_size = sizeof(*code) + code->name.capacity + code->file.capacity +
				 code->lines.capacity * sizeof(*code->lines.items);
	return code;
}

void python_code_destroy(struct python_code *code)
{
	if (!code)
		return;
	buffer_release(&code->name);
	buffer_release(&code->file);
	vector_deinit(&code->lines);
	free(code);
}
