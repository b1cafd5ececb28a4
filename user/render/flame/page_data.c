/*
 * Every number is a varint, and a text is its size followed by its bytes. The sections are: header,
 * measures, functions, locations, paths, threads, cells, slices, sources. A path omits the prefix
 * that it shares with the previous path. Cells are stored in column-major order, which compresses
 * much better.
 */
#include "render/flame/page_data.h"

#include "base/clock.h"
#include "render/flame/page_encoder.h"
#include "render/weight_format.h"

constexpr size_t PREFETCH_DISTANCE = 16;
constexpr size_t MAX_SLICES = 50000;

static void put_header(struct page_encoder *encoder)
{
	const struct flame_page *page = encoder->page;
	const struct timeline *timeline = page->timeline;
	const struct recording *recording = page->sample_aggregator->recording;
	const struct sample_aggregator *before = page->before;
	int64_t bin_ms = INT64_C(1) << timeline->shift;
	uint64_t numbers[] = {
		before != nullptr,
		page->measure.types,
		recording->period,
		recording->start_realtime_ns / NS_PER_MS,
		page->sample_aggregator->recorded_ns,
		before ? before->recorded_ns : 0,
		bin_ms,
		timeline->first_ms & (bin_ms - 1), /* offset of the start in its bin */
		timeline->last_ms - timeline->first_ms + 1,
	};

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		varint_append(encoder->out, numbers[i]);
	page_put_text(encoder, recording->host_name, strlen(recording->host_name));
	varint_append(encoder->out, before ? ARRAY_SIZE(page->input_names) : 0);
	for (size_t i = 0; before && i < ARRAY_SIZE(page->input_names); i++)
		page_put_text(encoder, page->input_names[i], strlen(page->input_names[i]));
	varint_append(encoder->out, WAIT_KIND_COUNT);
	for (enum wait_kind kind = 0; kind < WAIT_KIND_COUNT; kind++)
		page_put_text(encoder, wait_kind_get_name(kind), strlen(wait_kind_get_name(kind)));
}

static void put_measures(struct page_encoder *encoder)
{
	const struct recording *recording = encoder->page->sample_aggregator->recording;
	struct measure measures[MAX_MEASURES];
	size_t count = recording_list_measures(recording, measures);

	varint_append(encoder->out, count);
	for (size_t i = 0; i < count; i++) {
		const char *name = measure_get_name(recording, measures[i]);
		const char *description = measure_get_description(recording, measures[i]);
		scoped(buffer) struct buffer subject = {};

		append_measure_subject(&subject, recording, measures[i]);
		page_put_text(encoder, name, strlen(name));
		page_put_text(encoder, description, strlen(description));
		page_put_text(encoder, subject.data, subject.size);
		varint_append(encoder->out, measures[i].types);
		varint_append(encoder->out, measure_get_unit(recording, measures[i]));
		page_put_signed(encoder, measure_get_resolution_type(recording, measures[i]));
	}
}

static string_id join_arguments(struct profile *profile, string_id command_line)
{
	size_t size = profile_get_string_size(profile, command_line);
	scoped(memory) char *words = alloc_copy(profile_get_string(profile, command_line), size);

	for (size_t i = 0; i < size; i++)
		if (!words[i])
			words[i] = ' ';
	return profile_add_bytes(profile, words, size);
}

static void put_threads(struct page_encoder *encoder)
{
	struct profile *profile = encoder->profile;
	scoped(vector) VECTOR(string_id) command_of_process = {0};

	varint_append(encoder->out, encoder->latest_of_thread.count);
	vector_for_each(id, &encoder->latest_of_thread) {
		const struct thread *thread = profile_get_thread(profile, *id);
		const struct process *process = profile_get_process(profile, thread->process);
		string_id *command = vector_get_or_extend(&command_of_process, thread->process);

		*command = *command ?: join_arguments(profile, process->command_line);
		page_put_string(encoder, thread->name);
		varint_append(encoder->out, thread->tid);
		varint_append(encoder->out, process->pid);
		page_put_string(encoder, process->name);
		page_put_string(encoder, *command);
	}
}

/*
 * Writes each path's cell count. Returns the cell indices sorted by path, and within a path
 * approximately by time. The caller frees the array.
 */
static uint32_t *put_cell_counts(const struct page_encoder *encoder, const uint32_t *path_ids)
{
	size_t count = encoder->page->timeline->cells.count;
	scoped(memory) uint32_t *next = alloc_zeroed(encoder->path_count, sizeof(*next));
	uint32_t *order = alloc_zeroed(count + PREFETCH_DISTANCE, sizeof(*order));
	uint32_t start = 0;

	for (size_t i = 0; i < count; i++)
		next[encoder->page_paths.items[path_ids[i]].index]++;
	for (size_t path = 0; path < encoder->path_count; path++) {
		uint32_t cells = next[path];

		varint_append(encoder->out, cells);
		next[path] = start;
		start += cells;
	}
	for (size_t i = 0; i < count; i++)
		order[next[encoder->page_paths.items[path_ids[i]].index]++] = i;
	return order;
}

static void put_cells(struct page_encoder *encoder, const uint32_t *path_ids)
{
	enum { THREAD_AND_TYPE, BIN, COUNT, WEIGHT, COLUMN_COUNT };
	const struct timeline *timeline = encoder->page->timeline;
	uint64_t period = encoder->page->sample_aggregator->recording->period;
	scoped(memory) uint32_t *order = put_cell_counts(encoder, path_ids);
	struct buffer columns[COLUMN_COUNT] = {0};
	int64_t bin = timeline->first_ms >> timeline->shift;
	/* The table of the earlier side extends that of the later one. */
	uint8_t type_count =
		(encoder->page->before ?: encoder->page->sample_aggregator)->recording->types.count;

	varint_append(encoder->out, type_count);
	for (size_t i = 0; i < timeline->cells.count; i++) {
		const struct cell *cell = &timeline->cells.items[order[i]];
		uint64_t thread = page_add_thread(encoder, cell->key.thread);

		__builtin_prefetch(&timeline->cells.items[order[i + PREFETCH_DISTANCE]]);
		varint_append(&columns[THREAD_AND_TYPE], thread * type_count + cell->key.type);
		varint_append(&columns[BIN], encode_zigzag(cell->key.bin - bin));
		varint_append(&columns[COUNT], cell->count);
		varint_append(&columns[WEIGHT],
			      encode_zigzag((int64_t)(cell->weight - cell->count * period)));
		bin = cell->key.bin;
	}
	for (size_t i = 0; i < COLUMN_COUNT; i++) {
		buffer_append(encoder->out, columns[i].data, columns[i].size);
		buffer_release(&columns[i]);
	}
}

/* Returns the path id of each cell. The caller frees the array. */
static uint32_t *add_cells(struct page_encoder *encoder)
{
	const struct timeline *timeline = encoder->page->timeline;
	uint32_t *path_ids = alloc_zeroed(timeline->cells.count, sizeof(*path_ids));

	for (size_t i = 0; i < timeline->cells.count; i++) {
		struct cell_key key = timeline->cells.items[i].key;

		path_ids[i] = page_add_path(encoder, key.thread, key.stack, key.wait);
		page_add_thread(encoder, key.thread);
	}
	return path_ids;
}

static int compare_slices(const void *left_item, const void *right_item)
{
	const struct page_slice *left = left_item, *right = right_item;

	return COMPARE(right->duration_ns, left->duration_ns) ?:
		       COMPARE(left->start_ns, right->start_ns);
}

/* Returns the id of the path of a wait, or with `is_waker` that of its waker; 0 if there is none.
 */
static uint32_t add_slice_path(struct page_encoder *encoder, const struct page_slice *slice,
			       bool is_waker)
{
	struct related source =
		is_waker ? slice->waker : (struct related){slice->thread, slice->stack};

	if (source.thread)
		page_add_thread(encoder, source.thread);
	return source.stack ? page_add_path(encoder, source.thread, source.stack,
					    is_waker ? WAIT_NONE : slice->wait) :
			      0;
}

/* Sorts the longest first. Returns the number that the page keeps. */
static size_t add_slices(struct page_encoder *encoder)
{
	page_slices *slices = encoder->page->slices;
	size_t count = MIN(slices->count, MAX_SLICES);

	vector_sort(slices, compare_slices);
	for (size_t i = 0; i < count; i++) {
		add_slice_path(encoder, &slices->items[i], false);
		add_slice_path(encoder, &slices->items[i], true);
	}
	return count;
}

static void put_path_index(struct page_encoder *encoder, uint32_t id)
{
	page_put_signed(encoder, id ? (int64_t)encoder->page_paths.items[id].index : -1);
}

static void put_slices(struct page_encoder *encoder, size_t count)
{
	const struct flame_page *page = encoder->page;
	uint64_t start_ns =
		page->timeline->origin_realtime_ns + page->timeline->first_ms * NS_PER_MS;

	varint_append(encoder->out, page->slices->count - count);
	varint_append(encoder->out, count);
	for (size_t i = 0; i < count; i++) {
		const struct page_slice *slice = &page->slices->items[i];
		const char *waker_name =
			slice->waker_kind ? waker_kind_get_name(slice->waker_kind) : "";

		varint_append(encoder->out, page_add_thread(encoder, slice->thread));
		put_path_index(encoder, add_slice_path(encoder, slice, false));
		page_put_string(encoder, slice->name);
		page_put_signed(encoder, (int64_t)(slice->start_ns - start_ns));
		varint_append(encoder->out, slice->duration_ns);
		page_put_string(encoder, profile_add_string(encoder->profile, waker_name));
		page_put_signed(encoder,
				slice->waker.thread ?
					(int64_t)page_add_thread(encoder, slice->waker.thread) :
					-1);
		put_path_index(encoder, add_slice_path(encoder, slice, true));
	}
}

void page_data_append(struct buffer *out, const struct flame_page *page)
{
	struct page_encoder encoder = {page, page->sample_aggregator->profile, out};
	scoped(memory) uint32_t *path_ids = add_cells(&encoder);
	size_t slice_count = add_slices(&encoder);

	put_header(&encoder);
	put_measures(&encoder);
	page_put_paths(&encoder);
	put_threads(&encoder);
	put_cells(&encoder, path_ids);
	put_slices(&encoder, slice_count);
	page_put_sources(&encoder);

	page_paths_deinit(&encoder);
	intern_table_release(&encoder.threads);
	vector_deinit(&encoder.latest_of_thread);
	vector_deinit(&encoder.number_of_thread);
	vector_deinit(&encoder.number_of_string);
	buffer_release(&encoder.text);
}
