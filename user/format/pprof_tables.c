#include "format/pprof_tables.h"

#include <ctype.h>
#include <inttypes.h>

#include "format/perfetto/decoder.h"
#include "profile/calls.h"
#include "symbol/demangle.h"

constexpr unsigned LAST_PROFILE_FIELD = 15;
constexpr unsigned COMMENT_FIELD = 13; /* a list of numbers, which may be packed */
constexpr unsigned WIRE_TYPE_BYTES = 2;

struct field {
	struct reader encoded; /* with the tag */
	struct reader payload;
	uint64_t number;
	unsigned wire_type;
};

static struct field read_field(struct reader *input)
{
	struct field field = {.encoded = decoder_read_field(input)};

	field.payload = field.encoded;

	uint64_t tag = reader_read_uleb(&field.payload);

	field.number = tag >> 3;
	field.wire_type = tag & 7;
	if (field.wire_type == WIRE_TYPE_BYTES)
		reader_read_uleb(&field.payload);
	return field;
}

static bool has_valid_wire_type(struct field field)
{
	if (field.number <= PPROF_STRING || field.number == PPROF_PERIOD_TYPE)
		return field.number && field.wire_type == WIRE_TYPE_BYTES;
	return field.number > LAST_PROFILE_FIELD || field.number == COMMENT_FIELD ||
	       !field.wire_type;
}

/* A Perfetto trace and an OTLP request also start with field 1, but have messages inside it. */
static bool is_value_type(struct reader payload)
{
	while (reader_get_remaining(&payload)) {
		struct field field = read_field(&payload);

		if (field.wire_type || field.number < 1 || field.number > 2)
			return false;
	}
	return !payload.failed;
}

bool pprof_tables_match(struct reader prefix)
{
	constexpr size_t CHECKED_FIELD_COUNT = 4;
	bool is_binary = false;
	size_t count = 0;

	for (const uint8_t *byte = prefix.at; byte < prefix.end; byte++)
		is_binary |= *byte < ' ' && !isspace(*byte);
	for (; count < CHECKED_FIELD_COUNT && reader_get_remaining(&prefix); count++) {
		struct field field = read_field(&prefix);

		if (prefix.failed)
			break;
		if (field.number > LAST_PROFILE_FIELD || !has_valid_wire_type(field) ||
		    (field.number == PPROF_SAMPLE_TYPE && !is_value_type(field.payload)))
			return false;
		if (field.number == PPROF_SAMPLE_TYPE && reader_get_remaining(&field.payload))
			return true;
	}
	return is_binary && count == CHECKED_FIELD_COUNT;
}

struct error *pprof_tables_unpack(const struct pprof_tables *tables,
				  const ProtobufCMessageDescriptor *type, struct reader referrer,
				  ProtobufCMessage **out)
{
	*out = protobuf_c_message_unpack(type, nullptr, reader_get_remaining(&referrer),
					 referrer.at);
	return *out ? nullptr :
		      error_create_corrupt(pprof_tables_get_offset(tables, referrer),
					   "a malformed %s", type->short_name);
}

/* The first field of each of these messages is its id. */
[[nodiscard]] static struct error *add_entry(struct pprof_tables *tables, struct pprof_table *table,
					     const ProtobufCMessageDescriptor *type,
					     struct reader bytes)
{
	ProtobufCMessage *message;

	TRY(pprof_tables_unpack(tables, type, bytes, &message));
	vector_push(&table->entries, (struct pprof_entry){bytes, message});

	uint64_t id = *(const uint64_t *)((const char *)message + type->fields[0].offset);

	if (intern_add(&table->ids, &id, sizeof(id)) == table->entries.count)
		return nullptr;
	return error_create_corrupt(pprof_tables_get_offset(tables, bytes),
				    "a second %s with id %" PRIu64, type->short_name, id);
}

/* Appends the fields that belong to no table to `header`. */
[[nodiscard]] static struct error *add_field(struct pprof_tables *tables, struct field field,
					     struct buffer *header)
{
	switch (field.number) {
	case PPROF_SAMPLE:
		vector_push(&tables->samples, field.payload);
		return nullptr;
	case PPROF_MAPPING:
		return add_entry(tables, &tables->mappings, &pprof__mapping__descriptor,
				 field.payload);
	case PPROF_LOCATION:
		return add_entry(tables, &tables->locations, &pprof__location__descriptor,
				 field.payload);
	case PPROF_FUNCTION:
		return add_entry(tables, &tables->functions, &pprof__function__descriptor,
				 field.payload);
	case PPROF_STRING:
		vector_push(&tables->strings, field.payload);
		return nullptr;
	default:
		buffer_append(header, field.encoded.at, reader_get_remaining(&field.encoded));
		return nullptr;
	}
}

struct error *pprof_tables_decode(struct pprof_tables *tables)
{
	scoped(buffer) struct buffer header = {};

	for (struct reader rest = tables->content; reader_get_remaining(&rest);) {
		uint64_t offset = pprof_tables_get_offset(tables, rest);
		struct field field = read_field(&rest);

		if (rest.failed)
			return error_create_corrupt(offset,
						    "field %" PRIu64 " is truncated or malformed",
						    field.number);
		if (!has_valid_wire_type(field))
			return error_create_corrupt(offset, "field %" PRIu64 " has wire type %u",
						    field.number, field.wire_type);
		TRY(add_field(tables, field, &header));
	}
	tables->header = pprof__profile__unpack(nullptr, header.size, (uint8_t *)header.data);
	return tables->header ? nullptr : error_create_corrupt(0, "a malformed ValueType");
}

static void release_table(struct pprof_table *table)
{
	vector_for_each(entry, &table->entries)
		protobuf_c_message_free_unpacked(entry->message, nullptr);
	vector_deinit(&table->entries);
	intern_table_release(&table->ids);
}

void pprof_tables_release(struct pprof_tables *tables)
{
	pprof__profile__free_unpacked(tables->header, nullptr);
	vector_deinit(&tables->strings);
	vector_deinit(&tables->string_ids);
	vector_deinit(&tables->samples);
	vector_deinit(&tables->lines);
	release_table(&tables->mappings);
	release_table(&tables->locations);
	release_table(&tables->functions);
}

struct error *pprof_tables_get_string(struct pprof_tables *tables, int64_t index,
				      struct reader referrer, string_id *out)
{
	*out = 0;
	if ((uint64_t)index >= tables->strings.count)
		return error_create_corrupt(pprof_tables_get_offset(tables, referrer),
					    "expected a string index below %zu, got %" PRId64
					    "; the file may be truncated",
					    tables->strings.count, index);

	struct reader text = tables->strings.items[index];
	string_id *id = vector_get_or_extend(&tables->string_ids, index);

	*id = *id ?: profile_add_bytes(tables->profile, text.at, reader_get_remaining(&text));
	*out = *id;
	return nullptr;
}

static struct pprof_entry *find_entry(const struct pprof_table *table, uint64_t id)
{
	uint32_t number = intern_find(&table->ids, &id, sizeof(id));

	return number ? &table->entries.items[number - 1] : nullptr;
}

[[nodiscard]] static struct error *create_reference_error(const struct pprof_tables *tables,
							  struct reader referrer,
							  const char *type_name, uint64_t id)
{
	return error_create_corrupt(pprof_tables_get_offset(tables, referrer),
				    "there is no %s with id %" PRIu64 "; the file may be truncated",
				    type_name, id);
}

/* A build id that is not hexadecimal, as Go's own, is kept as text. */
static string_id decode_build_id(struct profile *profile, string_id text_id)
{
	const char *text = profile_get_string(profile, text_id);
	size_t length = profile_get_string_size(profile, text_id);
	scoped(buffer) struct buffer bytes = {};

	if (length % 2 || strspn(text, "0123456789abcdefABCDEF") != length)
		return text_id;
	for (size_t i = 0; i < length; i += 2)
		buffer_append_char(&bytes,
				   (char)strtoul((char[]){text[i], text[i + 1], 0}, nullptr, 16));
	return profile_add_bytes(profile, bytes.data, bytes.size);
}

[[nodiscard]] static struct error *convert_mapping(struct pprof_tables *tables,
						   struct pprof_entry *entry)
{
	const Pprof__Mapping *mapping = (const Pprof__Mapping *)entry->message;
	struct profile *profile = tables->profile;
	struct module module = {.file_offset = mapping->file_offset,
				.load_bias = mapping->memory_start - mapping->file_offset};

	TRY(pprof_tables_get_string(tables, mapping->filename, entry->bytes, &module.path));
	TRY(pprof_tables_get_string(tables, mapping->build_id, entry->bytes, &module.build_id));
	module.build_id = decode_build_id(profile, module.build_id);
	module.path = module.path ?: profile_add_string(profile, UNKNOWN_NAME);
	if (strstr(profile_get_string(profile, module.path), "[kernel.kallsyms]"))
		module.path = profile_add_string(profile, "kernel");
	entry->converted_id = profile_add_module(profile, &module);
	return nullptr;
}

static enum frame_kind classify_module(const char *path)
{
	static const char *const user_paths[] = {"[vdso]",  "[vsyscall]", "[heap]",
						 "[stack]", "[uprobes]",  UNKNOWN_NAME};

	if (strcmp(path, JIT_MODULE_PATH) == 0)
		return FRAME_JIT;
	for (size_t i = 0; i < ARRAY_SIZE(user_paths); i++)
		if (strcmp(path, user_paths[i]) == 0)
			return FRAME_NATIVE;
	return strcmp(path, "kernel") == 0 || (*path == '[' && !strchr(path, ':')) ? FRAME_KERNEL :
										     FRAME_NATIVE;
}

[[nodiscard]] static struct error *convert_function_name(struct pprof_tables *tables,
							 struct pprof_entry *entry)
{
	const Pprof__Function *function = (const Pprof__Function *)entry->message;
	scoped(buffer) struct buffer demangled = {};
	string_id name;

	TRY(pprof_tables_get_string(tables, function->name ?: function->system_name, entry->bytes,
				    &name));
	if (is_mangled_name(profile_get_string(tables->profile, name))) {
		demangle_symbol(profile_get_string(tables->profile, name), &demangled);
		name = profile_add_bytes(tables->profile, demangled.data, demangled.size);
	}
	entry->converted_id = name ?: profile_add_string(tables->profile, UNKNOWN_NAME);
	return nullptr;
}

/* Fills tables->lines, outermost first. */
[[nodiscard]] static struct error *convert_lines(struct pprof_tables *tables,
						 const struct pprof_entry *entry)
{
	const Pprof__Location *location = (const Pprof__Location *)entry->message;

	tables->lines.count = 0;
	for (size_t i = location->n_line; i--;) {
		const Pprof__Line *stored = location->line[i];
		struct pprof_entry *function = find_entry(&tables->functions, stored->function_id);
		struct source_line line = {.line = stored->line > 0 ? stored->line : 0};

		if (!function)
			return create_reference_error(tables, entry->bytes, "Function",
						      stored->function_id);
		if (!function->converted_id)
			TRY(convert_function_name(tables, function));
		line.function = function->converted_id;
		TRY(pprof_tables_get_string(tables,
					    ((const Pprof__Function *)function->message)->filename,
					    function->bytes, &line.file));
		vector_push(&tables->lines, line);
	}
	return nullptr;
}

static frame_id add_unnamed_frame(struct profile *profile, struct frame frame)
{
	const struct module *module = profile_get_module(profile, frame.module);
	scoped(memory) char *name =
		alloc_printf("%s+0x%" PRIx64, basename(profile_get_string(profile, module->path)),
			     frame.address - module->load_bias);

	frame.name = profile_add_string(profile, name);
	frame.unnamed = true;
	return import_add_frame_with_lines(profile, frame, (struct source_lines){});
}

/* `frame` has its address, and its module or 0. Uses tables->lines. */
static frame_id add_frame(struct pprof_tables *tables, struct frame frame)
{
	struct profile *profile = tables->profile;
	struct source_line *outermost = tables->lines.items;
	size_t count = tables->lines.count;

	if (count == 1 && !frame.module) {
		const char *name = profile_get_string(profile, outermost->function);

		return import_is_marker_name(name) ?
			       profile_add_marker(profile, name) :
			       profile_add_frame(profile,
						 &(struct frame){.kind = FRAME_INTERPRETED,
								 .name = outermost->function,
								 .file = outermost->file,
								 .line = outermost->line});
	}
	if (!frame.module)
		frame.module = profile_add_module(
			profile,
			&(struct module){.path = profile_add_string(profile, UNKNOWN_NAME)});
	frame.kind = classify_module(
		profile_get_string(profile, profile_get_module(profile, frame.module)->path));
	if (!count)
		return add_unnamed_frame(profile, frame);
	/* Kernel frames cannot have inlined calls. */
	if (frame.kind == FRAME_KERNEL && count > 1)
		frame.kind = FRAME_NATIVE;
	frame.name = outermost->function;
	outermost->function = 0;
	if (frame.kind == FRAME_KERNEL || (count == 1 && !outermost->file && !outermost->line))
		count = 0;
	return import_add_frame_with_lines(profile, frame, (struct source_lines){outermost, count});
}

struct error *pprof_tables_get_frame(struct pprof_tables *tables, uint64_t location_id,
				     struct reader referrer, frame_id *out)
{
	struct pprof_entry *entry = find_entry(&tables->locations, location_id);

	*out = 0;
	if (!entry)
		return create_reference_error(tables, referrer, "Location", location_id);
	if (!entry->converted_id) {
		const Pprof__Location *location = (const Pprof__Location *)entry->message;
		/* pprof itself treats an unknown mapping as none. */
		struct pprof_entry *mapping = find_entry(&tables->mappings, location->mapping_id);

		if (mapping && !mapping->converted_id)
			TRY(convert_mapping(tables, mapping));
		TRY(convert_lines(tables, entry));
		entry->converted_id = add_frame(
			tables, (struct frame){.address = location->address,
					       .module = mapping ? mapping->converted_id : 0});
	}
	*out = entry->converted_id;
	return nullptr;
}
