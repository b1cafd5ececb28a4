#include "format/perfetto/table_writer.h"

enum { DEFINITIONS_FLUSH_SIZE = 64 << 10 };

void table_writer_clear(struct table_writer *tables)
{
	for (size_t i = 0; i < TABLE_COUNT; i++)
		id_map_release(&tables->iids[i]);
	buffer_release(&tables->definitions);
	vector_deinit(&tables->function_starts);
}

void table_writer_send(struct table_writer *tables, Perfetto__TracePacket *packet)
{
	packet->has_trusted_packet_sequence_id = true;
	packet->trusted_packet_sequence_id = tables->sequence_id;
	packet->has_interned_data = tables->definitions.size != 0;
	packet->interned_data = make_bytes(tables->definitions.data, tables->definitions.size);
	block_writer_add(tables->blocks, packet);
	tables->definitions.size = 0;
}

void table_writer_send_definitions(struct table_writer *tables)
{
	if (tables->definitions.size)
		table_writer_send(tables, PACKET());
}

void table_writer_define(struct table_writer *tables, Perfetto__InternedEntry__EntryCase kind,
			 void *message)
{
	/* An entry compresses 5% better with its iid last. */
	field_append_reversed(&tables->definitions, kind, message);
	if (tables->definitions.size >= DEFINITIONS_FLUSH_SIZE)
		table_writer_send_definitions(tables);
}

uint32_t table_write_string(struct table_writer *tables, enum table table, string_id id)
{
	static const Perfetto__InternedEntry__EntryCase kinds[] = {
		[TABLE_FUNCTION_NAMES] = ENTRY(FUNCTION_NAME),
		[TABLE_SOURCE_PATHS] = ENTRY(SOURCE_PATH),
		[TABLE_MAPPING_PATHS] = ENTRY(MAPPING_PATH),
		[TABLE_BUILD_IDS] = ENTRY(BUILD_ID),
	};
	uint32_t iid;

	if (table_writer_assign(tables, table, id, &iid))
		table_writer_define(tables, kinds[table],
				    &(Perfetto__InternedString)PERFETTO(
					    interned_string, .iid = iid,
					    .str = string_to_bytes(tables->profile, id)));
	return iid;
}

uint32_t table_write_module(struct table_writer *tables, module_id id)
{
	uint32_t iid;

	if (!table_writer_assign(tables, TABLE_MAPPINGS, id, &iid))
		return iid;

	const struct module *module = profile_get_module(tables->profile, id);
	uint64_t path = table_write_string(tables, TABLE_MAPPING_PATHS, module->path);
	uint64_t build_id = table_write_string(tables, TABLE_BUILD_IDS,
					       get_stored_build_id(tables->profile, module));
	/* With an address range, Perfetto would copy every frame for every process. */
	Perfetto__Mapping mapping = PERFETTO(
		mapping, .iid = iid, SOME(build_id, build_id), .n_path_string_ids = path != 0,
		.path_string_ids = &path, SOME(load_bias, module->load_bias),
		SOME(exact_offset, module->file_offset), SOME(identity, module->identity),
		SOME(build_id_is_identity, build_id && !module->build_id));

	table_writer_define(tables, ENTRY(MAPPING), &mapping);
	return iid;
}

uint32_t table_write_process(struct table_writer *tables, process_id id)
{
	uint32_t iid;

	if (!table_writer_assign(tables, TABLE_PROCESSES, id, &iid))
		return iid;

	const struct profile *profile = tables->profile;
	const struct process *process = profile_get_process(profile, id);
	Unspool__Process stored =
		UNSPOOL(process, .iid = iid, .start_ns = process->start_ns, .pid = process->pid,
			.parent_pid = process->parent_pid, .uid = process->uid,
			.name = string_to_bytes(profile, process->name),
			.command_line = string_to_bytes(profile, process->command_line),
			.cgroup = string_to_bytes(profile, process->cgroup));

	table_writer_define(tables, ENTRY(PROCESS), &stored);
	return iid;
}

uint32_t table_write_thread(struct table_writer *tables, thread_id id)
{
	uint32_t iid;

	if (!table_writer_assign(tables, TABLE_THREADS, id, &iid))
		return iid;

	const struct thread *thread = profile_get_thread(tables->profile, id);
	Unspool__Thread stored = UNSPOOL(
		thread, .iid = iid, .process_iid = table_write_process(tables, thread->process),
		.tid = thread->tid, .name = string_to_bytes(tables->profile, thread->name));

	table_writer_define(tables, ENTRY(THREAD), &stored);
	return iid;
}

uint32_t table_write_label_set(struct table_writer *tables, label_set_id id)
{
	uint32_t iid;

	if (!table_writer_assign(tables, TABLE_LABEL_SETS, id, &iid))
		return iid;

	const struct profile *profile = tables->profile;
	struct label_set set = profile_get_label_set(profile, id);
	scoped(memory) Unspool__SampleLabel *labels = alloc_zeroed(set.count, sizeof(*labels));
	scoped(vector) VECTOR(Unspool__SampleLabel *) list = {};

	for (size_t i = 0; i < set.count; i++) {
		const struct sample_label *label = &set.labels[i];

		labels[i] = (Unspool__SampleLabel)UNSPOOL(
			sample_label, .key = string_to_bytes(profile, label->key),
			SOME_BYTES(text, string_to_bytes(profile, label->text)),
			SOME(number, (uint64_t)label->number),
			SOME_BYTES(unit, string_to_bytes(profile, label->unit)));
		vector_push(&list, &labels[i]);
	}
	table_writer_define(tables, ENTRY(LABEL_SET),
			    &(Unspool__LabelSet)UNSPOOL(label_set, .iid = iid,
							.n_labels = list.count,
							.labels = list.items));
	return iid;
}

uint32_t table_write_activities(struct table_writer *tables, activities_id id)
{
	uint32_t iid;

	if (!table_writer_assign(tables, TABLE_ACTIVITIES, id, &iid))
		return iid;

	const struct activities *activities = profile_get_activities(tables->profile, id);
	ProtobufCBinaryData names[MAX_ACTIVITIES];
	Unspool__Activities stored =
		UNSPOOL(activities, .iid = iid, .bits = activities->bits, .names = names);

	for (unsigned bit = 0; bit < MAX_ACTIVITIES; bit++)
		if (activities->bits >> bit & 1)
			names[stored.n_names++] =
				string_to_bytes(tables->profile, activities->names[bit]);
	table_writer_define(tables, ENTRY(ACTIVITIES), &stored);
	return iid;
}
