#include "format/perfetto/heap_writer.h"

#include "base/clock.h"
#include "profile/threads.h"

/* Perfetto titles the profile of this heap "Native heap profile". */
#define HEAP_NAME "libc.malloc"

constexpr uint64_t DUMP_INTERVAL_NS = NS_PER_SECOND;
constexpr size_t MAX_SITES_PER_PACKET = 1024;

/* Hashed as bytes. */
struct site_key {
	uint32_t pid;
	stack_id stack;
};

struct heap_site {
	struct site_key key;
	uint64_t allocated_size;
	uint64_t freed_size;
	uint64_t allocated_count;
	uint64_t freed_count;
	bool has_changed;
};

/* Dumps are stamped with MONOTONIC_COARSE. It is declared equal to BOOTTIME, which they have. */
static void write_clock_snapshot(struct table_writer *sequence, uint64_t time_ns)
{
	Perfetto__Clock boottime =
		PERFETTO(clock, .clock_id = PERFETTO__CLOCK_ID__BOOTTIME, .timestamp = time_ns);
	Perfetto__Clock coarse = PERFETTO(clock, .clock_id = PERFETTO__CLOCK_ID__MONOTONIC_COARSE,
					  .timestamp = time_ns);
	Perfetto__ClockSnapshot snapshot =
		PERFETTO(clock_snapshot, .primary_trace_clock = PERFETTO__CLOCK_ID__BOOTTIME,
			 .n_clocks = 2, .clocks = (Perfetto__Clock *[]){&boottime, &coarse});

	table_writer_send(sequence, PACKET(DATA(CLOCK_SNAPSHOT, clock_snapshot, &snapshot)));
}

static int compare_site_pids(const void *left, const void *right, void *sites)
{
	const struct heap_site *items = sites;

	return COMPARE(items[*(const uint32_t *)left].key.pid, items[*(const uint32_t *)right].key.pid) ?:
		       COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

/* Writes the sites of one process from the start of `ids`. Returns how many it wrote. */
static size_t write_dump_packet(struct heap_writer *writer, struct type_sequence *sequence,
				const uint32_t *ids, size_t count)
{
	scoped(vector) VECTOR(Perfetto__HeapSample) samples = {};
	scoped(vector) VECTOR(Perfetto__HeapSample *) list = {};
	uint32_t pid = writer->sites.items[ids[0]].key.pid;

	for (size_t i = 0; i < MIN(count, MAX_SITES_PER_PACKET); i++) {
		struct heap_site *site = &writer->sites.items[ids[i]];

		if (site->key.pid != pid)
			break;
		site->has_changed = false;
		vector_push(&samples,
			    (Perfetto__HeapSample)PERFETTO(
				    heap_sample,
				    .callstack_id = stack_writer_add(
					    &sequence->stacks, &sequence->tables, site->key.stack),
				    .self_allocated = site->allocated_size,
				    .self_freed = site->freed_size,
				    .alloc_count = site->allocated_count,
				    .free_count = site->freed_count));
	}
	vector_for_each(sample, &samples)
		vector_push(&list, sample);

	Perfetto__ProcessHeapSamples dump = PERFETTO(
		process_heap_samples, .pid = pid, .n_samples = list.count, .samples = list.items,
		.timestamp = writer->latest_ns, .heap_name = text_to_bytes(HEAP_NAME),
		.start_timestamp = writer->dumped_until_ns);
	Perfetto__ProfilePacket packet =
		PERFETTO(profile_packet, .process_dump = &dump, .index = writer->packet_count++);

	table_writer_send(&sequence->tables,
			  PACKET(AT(writer->latest_ns),
				 WHEN(true, sequence_flags, PERFETTO__SEQUENCE_FLAG__NEEDS_STATE),
				 DATA(PROFILE_PACKET, profile_packet, &packet)));
	return samples.count;
}

static void write_dump(struct heap_writer *writer)
{
	uint32_t *ids = writer->changed_site_ids.items;
	size_t count = writer->changed_site_ids.count;

	if (!count)
		return;

	struct type_sequence *sequence =
		type_sequences_get(writer->sequences, writer->sample_type, writer->clocks);

	if (!writer->packet_count)
		write_clock_snapshot(&sequence->tables, writer->dumped_until_ns);
	qsort_r(ids, count, sizeof(*ids), compare_site_pids, writer->sites.items);
	for (size_t i = 0; i < count;)
		i += write_dump_packet(writer, sequence, ids + i, count - i);
	writer->changed_site_ids.count = 0;
	writer->dumped_until_ns = writer->latest_ns;
}

/* Returns the site of `block`, to be changed at `time_ns`. */
static struct heap_site *update_site(struct heap_writer *writer, const struct sample *block,
				     uint64_t time_ns)
{
	struct site_key key = {thread_get_process(writer->blocks.profile, block->thread)->pid,
			       block->stack};
	uint32_t id = intern_add(&writer->site_keys, &key, sizeof(key));
	struct heap_site *site = vector_get_or_extend(&writer->sites, id);

	if (time_ns >= writer->dumped_until_ns + DUMP_INTERVAL_NS)
		write_dump(writer);
	writer->latest_ns = MAX(writer->latest_ns, time_ns);
	if (!site->has_changed)
		vector_push(&writer->changed_site_ids, id);
	site->key = key;
	site->has_changed = true;
	return site;
}

void heap_writer_begin(struct heap_writer *writer, const struct recording *recording)
{
	if (recording->heap.session_id != writer->session_id)
		live_blocks_deinit(&writer->blocks);
	writer->session_id = recording->heap.session_id;
	writer->sample_type = heap_find_first_type(&recording->types);
	writer->dumped_until_ns = writer->latest_ns = recording->start_ns;
}

void heap_writer_add_block(struct heap_writer *writer, const struct sample *block)
{
	if (!live_blocks_add(&writer->blocks, block))
		return;

	struct heap_site *site = update_site(writer, block, block->time_ns);

	site->allocated_size += block->weight;
	site->allocated_count += heap_block_get_object_count(block);
}

/* Memory that a process held at its exit stays unreleased. */
void heap_writer_add_change(struct heap_writer *writer, const struct heap_change *change)
{
	struct sample before;

	if (!live_blocks_change(&writer->blocks, change, &before) || change->action == HEAP_EXIT)
		return;

	struct heap_site *site = update_site(writer, &before, change->time_ns);
	struct sample after = before;

	heap_block_shrink(&after, change->remaining_size);
	site->freed_size += before.weight - (change->action == HEAP_SHRINK ? after.weight : 0);
	if (change->action != HEAP_SHRINK)
		site->freed_count += heap_block_get_object_count(&before);
}

static void clear_sites(struct heap_writer *writer)
{
	intern_table_release(&writer->site_keys);
	vector_deinit(&writer->sites);
	vector_deinit(&writer->changed_site_ids);
	writer->packet_count = 0;
}

void heap_writer_end_segment(struct heap_writer *writer)
{
	write_dump(writer);
	clear_sites(writer);
	live_blocks_retain(&writer->blocks);
}

void heap_writer_deinit(struct heap_writer *writer)
{
	clear_sites(writer);
	live_blocks_deinit(&writer->blocks);
}
