#include "format/perfetto/symbol_writer.h"

#include "base/hash.h"
#include "profile/calls.h"

enum {
	MIN_RETAINED_ADDRESSES = 1 << 16, /* at least, besides the current segment's */
	PACKET_FLUSH_SIZE = 64 << 10,
	MAX_SIZE_PER_ADDRESS = MAX_PACKET_SIZE / 4,
	LINE_OVERHEAD = 32,
};

/* The messages of one packet. They are linked last, when the vectors no longer move. */
struct batch {
	VECTOR(Perfetto__AddressSymbols) addresses;
	VECTOR(Perfetto__Line) lines;
	size_t size;
};

static uint32_t hash_address(const struct profile *profile, module_id module, uint64_t address)
{
	const struct module *file = profile_get_module(profile, module);
	ProtobufCBinaryData name = string_to_bytes(profile, file->build_id ?: file->path);
	uint32_t hash = XXH3_64bits_withSeed(name.data, name.len, address + file->identity);

	return hash ?: 1;
}

void symbol_writer_use_frame(struct symbol_writer *writer, frame_id id)
{
	const struct profile *profile = writer->tables->profile;
	const struct frame *frame = profile_get_frame(profile, id);
	bool *is_seen = vector_get_or_extend(&writer->frame_is_seen, id);

	if (*is_seen || !frame_can_have_lines(frame) || !frame->module)
		return;
	*is_seen = true;
	if (!writer->is_without_lines)
		vector_push(&writer->newly_used, id);
	if (profile_get_lines(profile, frame->module, frame->address).count)
		vector_push(&writer->pending, (struct symbols){frame->module, frame->address});
}

/* Deferred until lines arrive, which never happens for a stripped program. */
static void update_in_use(struct symbol_writer *writer)
{
	const struct profile *profile = writer->tables->profile;

	vector_for_each(id, &writer->newly_used) {
		const struct frame *frame = profile_get_frame(profile, *id);

		id_map_put(&writer->in_use, hash_address(profile, frame->module, frame->address),
			   1);
	}
	writer->newly_used.count = 0;
}

void symbol_writer_add(struct symbol_writer *writer, const struct symbols *symbols)
{
	const struct profile *profile = writer->tables->profile;
	const char *path =
		profile_get_string(profile, profile_get_module(profile, symbols->module)->path);
	uint32_t hash = hash_address(profile, symbols->module, symbols->address);

	update_in_use(writer);
	/* JIT names can arrive long after their addresses were evicted from `in_use`. */
	if (id_map_get(&writer->in_use, hash) || id_map_get(&writer->in_use_before, hash) ||
	    strcmp(path, JIT_MODULE_PATH) == 0)
		vector_push(&writer->pending, *symbols);
}

static void add_address(struct batch *batch, const struct profile *profile,
			const struct symbols *symbols)
{
	struct source_lines source = profile_get_lines(profile, symbols->module, symbols->address);
	size_t size = 0;

	for (size_t i = source.count; i--;) {
		const struct source_line *line = &source.lines[i];
		ProtobufCBinaryData function = string_to_bytes(profile, line->function);
		ProtobufCBinaryData file = string_to_bytes(profile, line->file);

		size += function.len + file.len + LINE_OVERHEAD;
		vector_push(&batch->lines,
			    (Perfetto__Line)PERFETTO(line, SOME_BYTES(function_name, function),
						     SOME_BYTES(source_file_name, file),
						     SOME(line_number, line->line)));
	}
	if (size > MAX_SIZE_PER_ADDRESS) {
		batch->lines.count -= source.count;
		return;
	}
	batch->size += size + LINE_OVERHEAD;
	vector_push(&batch->addresses,
		    (Perfetto__AddressSymbols)PERFETTO(address_symbols, .address = symbols->address,
						       .n_lines = source.count));
}

static void send_batch(struct table_writer *tables, struct batch *batch, module_id id,
		       uint64_t time_ns)
{
	scoped(vector) VECTOR(Perfetto__AddressSymbols *) addresses = {0};
	scoped(vector) VECTOR(Perfetto__Line *) lines = {0};
	scoped(buffer) struct buffer name = {0};
	const struct module *module = profile_get_module(tables->profile, id);
	ProtobufCBinaryData path = string_to_bytes(tables->profile, module->path);
	ProtobufCBinaryData build_id =
		string_to_bytes(tables->profile, get_stored_build_id(tables->profile, module));
	size_t next_line = 0;

	vector_reserve(&lines, batch->lines.count);
	vector_for_each(line, &batch->lines)
		vector_push(&lines, line);
	vector_for_each(address, &batch->addresses) {
		address->lines = lines.items + next_line;
		next_line += address->n_lines;
		vector_push(&addresses, address);
	}
	/* Perfetto looks for the name that it gave the mapping. */
	if (path.len && path.data[0] != '/')
		buffer_append_char(&name, '/');
	buffer_append(&name, path.data, path.len);

	Perfetto__ModuleSymbols symbols = PERFETTO(
		module_symbols, .path = make_bytes(buffer_get_string(&name), name.size),
		SOME_BYTES(build_id, build_id), .n_address_symbols = addresses.count,
		.address_symbols = addresses.items, .mapping_iid = table_write_module(tables, id));

	table_writer_send(tables,
			  PACKET(AT(time_ns), DATA(MODULE_SYMBOLS, module_symbols, &symbols)));
	batch->addresses.count = batch->lines.count = batch->size = 0;
}

static int compare_symbols(const void *left, const void *right)
{
	const struct symbols *a = left, *b = right;

	return COMPARE(a->module, b->module) ?: COMPARE(a->address, b->address);
}

void symbol_writer_flush(struct symbol_writer *writer, uint64_t time_ns)
{
	struct batch batch = {0};

	/* Neighbouring addresses share names, which are not interned here but compress well. */
	vector_sort(&writer->pending, compare_symbols);
	for (size_t i = 0; i < writer->pending.count; i++) {
		const struct symbols *symbols = &writer->pending.items[i];
		bool ends_module =
			i + 1 == writer->pending.count || symbols[1].module != symbols->module;

		if (!ends_module && symbols[1].address == symbols->address)
			continue;
		add_address(&batch, writer->tables->profile, symbols);
		if (ends_module || batch.size >= PACKET_FLUSH_SIZE)
			send_batch(writer->tables, &batch, symbols->module, time_ns);
	}
	writer->pending.count = 0;
	free(batch.addresses.items);
	free(batch.lines.items);
}

void symbol_writer_clear(struct symbol_writer *writer)
{
	update_in_use(writer);
	vector_deinit(&writer->frame_is_seen);
	if (writer->in_use.count < MIN_RETAINED_ADDRESSES)
		return;
	id_map_release(&writer->in_use_before);
	writer->in_use_before = writer->in_use;
	writer->in_use = (struct id_map){0};
}

void symbol_writer_deinit(struct symbol_writer *writer)
{
	free(writer->pending.items);
	free(writer->newly_used.items);
	free(writer->frame_is_seen.items);
	id_map_release(&writer->in_use);
	id_map_release(&writer->in_use_before);
}
