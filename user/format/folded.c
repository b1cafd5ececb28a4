/* FlameGraph's folded stacks: "comm;root;...;leaf COUNT", a line for each distinct stack. */
#include "base/hash.h"
#include "base/text.h"
#include "encoding/json.h"
#include "format/batch.h"
#include "format/function_identity.h"
#include "profile/calls.h"

struct line {
	const struct aggregate_row *first_row;
	uint64_t total;
};

struct frame_segments {
	uint32_t plain;
	uint32_t qualified; /* with the file or module, for where a sibling has the same name */
};

/* The qualified segments that share a plain segment, or a path of plain segments. */
struct name_variants {
	uint32_t first;
	bool is_ambiguous;
};

struct folded {
	const struct batch *batch;
	/* A segment is a thread's name, or ";name" for each call of a frame. */
	struct intern_table segments;
	struct intern_table call_lists; /* a long name is read once, and not at each address */
	VECTOR(struct frame_segments) segments_by_call_list;
	VECTOR(struct frame_segments) segments_by_frame;
	struct function_identities identities;
	VECTOR(struct name_variants) variants_by_segment;
	struct intern_table paths; /* hashes of the paths that end in an ambiguous segment */
	VECTOR(struct name_variants) variants_by_path;
	VECTOR(uint32_t) segment_by_thread;
	VECTOR(uint32_t) row_segments;
	VECTOR(struct line) lines;
	struct buffer text;
};

/* A semicolon would start another frame. */
static void append_text(struct folded *folded, const char *bytes, size_t size)
{
	struct buffer *text = &folded->text;
	size_t start = text->size;

	text_append_printable(text, bytes, size);
	for (size_t i = start; i < text->size; i++)
		if (text->data[i] == ';')
			text->data[i] = ':';
}

static void append_name(struct folded *folded, string_id name)
{
	const struct profile *profile = folded->batch->profile;

	append_text(folded, profile_get_string(profile, name),
		    profile_get_string_size(profile, name));
}

static const char *get_suffix(const struct call *call)
{
	if (call->inlined)
		return "_[i]";
	if (call->kind == FRAME_KERNEL)
		return "_[k]";
	return call->kind == FRAME_JIT ? "_[j]" : "";
}

static uint32_t add_call_list(struct folded *folded, frame_id frame, const struct calls *calls)
{
	scoped(vector) VECTOR(uintptr_t) list = {0};

	vector_push(&list, calls->frame->kind);
	vector_push(&list, calls->frame->module);
	for (size_t i = 0; i < calls->count; i++) {
		vector_push(&list, calls_get(calls, i).name);
		vector_push(&list,
			    (uintptr_t)identities_get_qualifier(&folded->identities, frame, i));
	}
	return intern_add(&folded->call_lists, list.items, list.count * sizeof(*list.items));
}

/* Static functions are always qualified. Scripts repeat too many names for that. */
static uint32_t add_calls_segment(struct folded *folded, frame_id frame, bool is_qualified)
{
	const struct profile *profile = folded->batch->profile;
	struct calls calls = frame_get_calls(profile, frame);

	folded->text.size = 0;
	for (size_t i = 0; i < calls.count; i++) {
		struct call call = calls_get(&calls, i);
		const char *qualifier = identities_get_qualifier(&folded->identities, frame, i);
		bool is_native = call.kind == FRAME_NATIVE;

		if (is_qualified && is_native && !i && !*qualifier)
			qualifier = basename(profile_get_string(
				profile, profile_get_module(profile, call.module)->path));
		buffer_append_char(&folded->text, ';');
		append_name(folded, call.name);
		if (*qualifier && (is_qualified || is_native)) {
			buffer_append_string(&folded->text, " [");
			append_text(folded, qualifier, strlen(qualifier));
			buffer_append_char(&folded->text, ']');
		}
		buffer_append_string(&folded->text, get_suffix(&call));
	}
	return intern_add(&folded->segments, folded->text.data, folded->text.size);
}

static void add_variant(struct name_variants *name_variants, uint32_t qualified_segment)
{
	name_variants->first = name_variants->first ?: qualified_segment;
	name_variants->is_ambiguous |= name_variants->first != qualified_segment;
}

/* Returns whether some name needs a qualifier. */
static bool add_frame_segments(struct folded *folded)
{
	const struct profile *profile = folded->batch->profile;
	bool has_ambiguous_names = false;

	identities_build(&folded->identities, profile);
	for (frame_id frame = 1; frame <= intern_get_count(&profile->frames); frame++) {
		struct calls calls = frame_get_calls(profile, frame);
		struct frame_segments *cached = vector_get_or_extend(
			&folded->segments_by_call_list, add_call_list(folded, frame, &calls));

		if (!cached->plain) {
			cached->plain = add_calls_segment(folded, frame, false);
			cached->qualified = add_calls_segment(folded, frame, true);
		}

		struct name_variants *name_variants =
			vector_get_or_extend(&folded->variants_by_segment, cached->plain);

		add_variant(name_variants, cached->qualified);
		has_ambiguous_names |= name_variants->is_ambiguous;
		*vector_get_or_extend(&folded->segments_by_frame, frame) = *cached;
	}
	return has_ambiguous_names;
}

static uint32_t add_thread_segment(struct folded *folded, thread_id thread)
{
	uint32_t *segment = vector_get_or_extend(&folded->segment_by_thread, thread);
	const struct thread *entry = profile_get_thread(folded->batch->profile, thread);

	/* Imported stacks may have no thread, and keep their root. */
	if (*segment || (thread && !entry->tid && !entry->name))
		return *segment;
	folded->text.size = 0;
	append_name(folded, entry->name);
	if (!folded->text.size)
		buffer_append_string(&folded->text, "[unknown]");
	*segment = intern_add(&folded->segments, folded->text.data, folded->text.size);
	return *segment;
}

/* Fills row_segments and returns their count. The result is final after one pass over all rows. */
static size_t find_segments(struct folded *folded, const struct aggregate_row *row)
{
	struct stack stack = profile_get_stack(folded->batch->profile, row->key.stack);
	uint32_t *segments = vector_reserve(&folded->row_segments, stack.depth + 1);

	segments[0] = add_thread_segment(folded, row->key.thread);

	uint64_t path_hash = segments[0];

	for (size_t i = 0; i < stack.depth; i++) {
		struct frame_segments frame = folded->segments_by_frame.items[stack.frames[i]];

		segments[i + 1] = frame.plain;
		path_hash = XXH3_64bits_withSeed(&frame.plain, sizeof(frame.plain), path_hash);
		/* The root is exempt: the program and its loader both begin in _start. */
		if (!i || !folded->variants_by_segment.items[frame.plain].is_ambiguous)
			continue;

		struct name_variants *siblings = vector_get_or_extend(
			&folded->variants_by_path,
			intern_add(&folded->paths, &path_hash, sizeof(path_hash)));

		add_variant(siblings, frame.qualified);
		segments[i + 1] = siblings->is_ambiguous ? frame.qualified : frame.plain;
	}
	return stack.depth + 1;
}

/* Stacks that differ only in addresses within their functions become one line. */
static void merge_rows(struct folded *folded)
{
	/* Hashed, since the segment lists would take as much memory as the stacks. */
	scoped(intern_table) struct intern_table digests = {0};

	vector_for_each(row, &folded->batch->sample_aggregator.rows) {
		if (!measure_has_type(folded->batch->measure, row->key.type))
			continue;

		size_t size = find_segments(folded, row) * sizeof(uint32_t);
		XXH128_hash_t digest = XXH3_128bits(folded->row_segments.items, size);
		struct line *line = vector_get_or_extend(
			&folded->lines, intern_add(&digests, &digest, sizeof(digest)) - 1);

		line->first_row = line->first_row ?: row;
		line->total += row->weight;
	}
}

static void write_lines(struct folded *folded, struct stream *stream)
{
	struct buffer *text = &stream->pending;
	int64_t remainder = 0;

	vector_for_each(line, &folded->lines) {
		size_t count = find_segments(folded, line->first_row);

		for (size_t i = 0; i < count; i++) {
			uint32_t segment = folded->row_segments.items[i];
			bool skips_separator = i == 1 && !folded->row_segments.items[0];

			buffer_append(text,
				      (const char *)intern_get_key(&folded->segments, segment) +
					      skips_separator,
				      intern_get_key_size(&folded->segments, segment) -
					      skips_separator);
			stream_write_if_full(stream);
		}
		buffer_append_char(text, ' ');
		json_append_unsigned(text,
				     batch_convert_weight(folded->batch, line->total, &remainder));
		buffer_append_char(text, '\n');
	}
}

static struct error *folded_write(struct batch *batch, struct stream *stream)
{
	struct folded folded = {.batch = batch};

	if (add_frame_segments(&folded))
		vector_for_each(row, &batch->sample_aggregator.rows)
			find_segments(&folded, row);
	merge_rows(&folded);
	write_lines(&folded, stream);

	intern_table_release(&folded.segments);
	intern_table_release(&folded.call_lists);
	intern_table_release(&folded.paths);
	function_identities_release(&folded.identities);
	free(folded.variants_by_segment.items);
	free(folded.variants_by_path.items);
	free(folded.segments_by_call_list.items);
	free(folded.segments_by_frame.items);
	free(folded.segment_by_thread.items);
	free(folded.row_segments.items);
	free(folded.lines.items);
	buffer_release(&folded.text);
	return nullptr;
}

static struct sink *folded_create(const struct format_options *options)
{
	return batch_create_sink((struct batch_format){.write = folded_write}, options);
}

static const struct format folded_format = {
	.name = "folded",
	.extensions = (const char *const[]){".folded", ".collapsed", nullptr},
	.open_hint = "with speedscope or flamegraph.pl",
	.create_sink = folded_create,
};
REGISTER(format, folded_format);
