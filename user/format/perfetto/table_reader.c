#include "format/perfetto/table_reader.h"

#include "profile/command_line.h"
/* An id may exceed twice the number defined so far by this much, so tables stay dense. */
enum { ID_SLACK = 256 };

struct definition {
	struct table_reader *reader;
	struct profile *profile;
	bool is_invalid;
};

static uint32_t resolve_reference(struct definition *definition, enum table table, uint64_t iid)
{
	uint32_t id = table_reader_find(definition->reader, table, iid);

	definition->is_invalid |= id == UNKNOWN_ID;
	return id;
}

static uint32_t read_string(struct definition *definition, void *message)
{
	const Perfetto__InternedString *string = message;

	return intern_stored_bytes(definition->profile, string->str);
}

static uint32_t read_mapping(struct definition *definition, void *message)
{
	const Perfetto__Mapping *mapping = message;
	struct module module = {
		.path = resolve_reference(definition, TABLE_MAPPING_PATHS,
					  mapping->n_path_string_ids ? mapping->path_string_ids[0] :
								       0),
		.build_id =
			mapping->build_id_is_identity ?
				0 :
				resolve_reference(definition, TABLE_BUILD_IDS, mapping->build_id),
		.identity = mapping->identity,
		.file_offset = mapping->exact_offset,
		.load_bias = mapping->load_bias,
	};

	return definition->is_invalid ? UNKNOWN_ID :
					profile_add_module(definition->profile, &module);
}

static uint32_t read_frame(struct definition *definition, void *message)
{
	const Perfetto__Frame *stored = message;
	uint32_t kind = stored->kind == PERFETTO__FRAME_KIND__NATIVE ? 0 : stored->kind;
	struct frame frame = {
		.address = stored->rel_pc,
		.module = resolve_reference(definition, TABLE_MAPPINGS, stored->mapping_id),
		.name = resolve_reference(definition, TABLE_FUNCTION_NAMES,
					  stored->function_name_id),
		.file = resolve_reference(definition, TABLE_SOURCE_PATHS, stored->source_path_iid),
		.line = stored->line_number,
		.unnamed = stored->unnamed != 0,
	};

	while (frame.kind < ARRAY_SIZE(stored_frame_kinds) &&
	       stored_frame_kinds[frame.kind] != kind)
		frame.kind++;
	if (definition->is_invalid || frame.kind == ARRAY_SIZE(stored_frame_kinds))
		return UNKNOWN_ID;
	if (!frame.name)
		frame.name = profile_add_string(definition->profile, "[unknown]");
	if (frame.kind == FRAME_NATIVE) {
		uint64_t *start = vector_get_or_extend(&definition->reader->function_starts,
						       stored->function_name_id);

		if (stored->has_function_offset)
			*start = frame.address - stored->function_offset;
		frame.function_start = *start;
	}
	return profile_add_frame(definition->profile, &frame);
}

static uint32_t read_stack(struct definition *definition, void *message)
{
	const Perfetto__Callstack *stack = message;
	/* The 64-bit iids are overwritten in place by 32-bit frame ids. */
	char *frames = (char *)stack->frame_ids;

	if (!stack->n_frame_ids)
		return UNKNOWN_ID;
	for (size_t i = 0; i < stack->n_frame_ids; i++) {
		frame_id frame =
			table_reader_find(definition->reader, TABLE_FRAMES, stack->frame_ids[i]);

		if (!is_known_id(frame))
			return UNKNOWN_ID;
		memcpy(frames + i * sizeof(frame), &frame, sizeof(frame));
	}
	return profile_add_stack(definition->profile, (const frame_id *)frames, stack->n_frame_ids);
}

static uint32_t read_process(struct definition *definition, void *message)
{
	const Unspool__Process *stored = message;
	struct process process = {
		.start_ns = stored->start_ns,
		.pid = stored->pid,
		.parent_pid = stored->parent_pid,
		.uid = stored->uid,
		.name = intern_stored_bytes(definition->profile, stored->name),
		.command_line = profile_add_command_line(
			definition->profile, (const char *)stored->command_line.data,
			stored->command_line.len, definition->reader->has_full_command_lines),
		.cgroup = intern_stored_bytes(definition->profile, stored->cgroup),
	};

	return profile_add_process(definition->profile, &process);
}

static uint32_t read_thread(struct definition *definition, void *message)
{
	const Unspool__Thread *stored = message;
	struct thread thread = {
		.process = resolve_reference(definition, TABLE_PROCESSES, stored->process_iid),
		.tid = stored->tid,
		.name = intern_stored_bytes(definition->profile, stored->name),
	};

	return definition->is_invalid ? UNKNOWN_ID :
					profile_add_thread(definition->profile, &thread);
}

static uint32_t read_activities(struct definition *definition, void *message)
{
	const Unspool__Activities *stored = message;
	struct activities activities = {.bits = stored->bits};
	size_t next = 0;

	if (!stored->bits || stored->n_names != (size_t)__builtin_popcount(stored->bits))
		return UNKNOWN_ID;
	for (unsigned bit = 0; bit < MAX_ACTIVITIES; bit++)
		if (stored->bits >> bit & 1)
			activities.names[bit] =
				intern_stored_bytes(definition->profile, stored->names[next++]);
	return profile_add_activities(definition->profile, &activities);
}

static uint32_t read_label_set(struct definition *definition, void *message)
{
	const Unspool__LabelSet *stored = message;
	struct profile *profile = definition->profile;
	scoped(vector) VECTOR(struct sample_label) labels = {};

	for (size_t i = 0; i < stored->n_labels; i++)
		vector_push(&labels,
			    (struct sample_label){
				    .key = intern_stored_bytes(profile, stored->labels[i]->key),
				    .text = intern_stored_bytes(profile, stored->labels[i]->text),
				    .unit = intern_stored_bytes(profile, stored->labels[i]->unit),
				    .number = (int64_t)stored->labels[i]->number,
			    });
	return profile_add_label_set(profile, labels.items, labels.count);
}

static const char *define_entry(struct definition *definition, enum table table_index, uint64_t iid,
				uint32_t (*read_entry)(struct definition *, void *), void *message)
{
	struct read_table *table = &definition->reader->tables[table_index];

	if (iid >
	    2 * table->defined_count + (table_index == TABLE_STACKS ? STACK_ID_SLACK : ID_SLACK))
		return "an id is far beyond those before it";

	uint32_t *id = vector_get_or_extend(&table->ids, iid);

	/* As in Perfetto, the first definition wins. UNKNOWN_ID is stored as 0, like undefined. */
	if (iid && !*id) {
		*id = read_entry(definition, message) + 1;
		table->defined_count++;
	}
	return nullptr;
}

static const char *add_entry(struct definition *definition, const Perfetto__InternedEntry *entry)
{
#define CASE(KIND, field, table, read_entry)         \
	case PERFETTO__INTERNED_ENTRY__ENTRY_##KIND: \
		return define_entry(definition, table, entry->field->iid, read_entry, entry->field)

	if (entry->entry_case == PERFETTO__INTERNED_ENTRY__ENTRY_CALLSTACK &&
	    entry->callstack->n_frame_ids > MAX_STACK_DEPTH)
		return "a stack is past the limit of 1,048,576 frames";
	switch (entry->entry_case) {
		CASE(FUNCTION_NAME, function_name, TABLE_FUNCTION_NAMES, read_string);
		CASE(SOURCE_PATH, source_path, TABLE_SOURCE_PATHS, read_string);
		CASE(MAPPING_PATH, mapping_path, TABLE_MAPPING_PATHS, read_string);
		CASE(BUILD_ID, build_id, TABLE_BUILD_IDS, read_string);
		CASE(MAPPING, mapping, TABLE_MAPPINGS, read_mapping);
		CASE(FRAME, frame, TABLE_FRAMES, read_frame);
		CASE(CALLSTACK, callstack, TABLE_STACKS, read_stack);
		CASE(PROCESS, process, TABLE_PROCESSES, read_process);
		CASE(THREAD, thread, TABLE_THREADS, read_thread);
		CASE(ACTIVITIES, activities, TABLE_ACTIVITIES, read_activities);
		CASE(LABEL_SET, label_set, TABLE_LABEL_SETS, read_label_set);
	default:
		return nullptr;
	}
#undef CASE
}

const char *table_reader_add(struct table_reader *reader, struct profile *profile,
			     struct decoder *decoder, ProtobufCBinaryData data)
{
	struct reader entries = reader_make(data.data, data.len);
	const char *error_message = nullptr;

	while (reader_get_remaining(&entries) && !error_message) {
		const Perfetto__InternedEntry *entry =
			decoder_unpack(decoder, &perfetto__interned_entry__descriptor,
				       decoder_read_field(&entries));

		error_message = entry ? add_entry(&(struct definition){reader, profile}, entry) :
					"malformed interned data";
	}
	return error_message;
}

void table_reader_clear(struct table_reader *reader)
{
	for (size_t i = 0; i < TABLE_COUNT; i++)
		free(reader->tables[i].ids.items);
	free(reader->function_starts.items);
	*reader = (struct table_reader){0};
}
