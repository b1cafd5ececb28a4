/* Reads folded stacks: "root;...;leaf COUNT", a line for each stack. */
#include <ctype.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdckdint.h>

#include "format/import.h"
#include "profile/calls.h"

constexpr size_t MAX_QUOTED_SIZE = 40;

struct folded_line {
	struct reader stack;
	struct reader count;
};

struct folded_reader {
	const struct input_request *request;
	struct reader text;
	/* Found by the first pass: */
	bool has_thread_names; /* the first name of each line is not a function */
	uint64_t total;
	uint64_t common_divisor;

	VECTOR(frame_id) frames;
	VECTOR(struct source_line) lines;
};

static void folded_reader_release(struct folded_reader *reader)
{
	vector_deinit(&reader->frames);
	vector_deinit(&reader->lines);
}

static struct reader trim_spaces(struct reader text)
{
	while (text.at < text.end && isspace(*text.at))
		text.at++;
	while (text.at < text.end && isspace(text.end[-1]))
		text.end--;
	return text;
}

/* Returns the text up to `separator`, and advances `text` past it. */
static struct reader read_until(struct reader *text, char separator)
{
	const uint8_t *end = memchr(text->at, separator, reader_get_remaining(text));
	struct reader part = {text->at, end ?: text->end};

	text->at = end ? end + 1 : text->end;
	return part;
}

static struct folded_line split_at_last_word(struct reader text)
{
	const uint8_t *word = text.end;

	while (word > text.at && !isspace(word[-1]))
		word--;
	return (struct folded_line){trim_spaces((struct reader){text.at, word}), {word, text.end}};
}

/* Accepts decimal digits, optionally followed by a fraction of zeros. */
static bool parse_count(struct reader text, uint64_t *out)
{
	const uint8_t *start = text.at;

	for (*out = 0; text.at < text.end && isdigit(*text.at); text.at++)
		if (ckd_mul(out, *out, 10) || ckd_add(out, *out, *text.at - '0'))
			return false;
	if (text.at > start && reader_skip_prefix(&text, "."))
		while (reader_skip_prefix(&text, "0"))
			continue;
	return text.at > start && text.at == text.end;
}

/* Skips blank lines and "# " comments. Returns false at the end of `text`. */
static bool read_line(struct reader *text, struct folded_line *out)
{
	while (reader_get_remaining(text)) {
		struct reader line = read_until(text, '\n');

		/* Files that were joined with cat have several byte order marks. */
		reader_skip_prefix(&line, "\xef\xbb\xbf");
		line = trim_spaces(line);
		if (line.at == line.end ||
		    (*line.at == '#' && (line.at + 1 == line.end || isspace(line.at[1]))))
			continue;
		*out = split_at_last_word(line);
		return true;
	}
	return false;
}

static bool is_utf16(struct reader text)
{
	return reader_skip_prefix(&text, "\xff\xfe") || reader_skip_prefix(&text, "\xfe\xff");
}

/* PowerShell redirects output as UTF-16. Returns the number of bytes that were not converted. */
static size_t convert_utf16(struct reader *text, struct buffer *converted)
{
	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	size_t input_size = reader_get_remaining(text), capacity = 2 * input_size;
	char *input = (char *)text->at, *output = buffer_reserve(converted, capacity);

	if ((intptr_t)converter != -1) {
		iconv(converter, &input, &input_size, &output, &capacity);
		iconv_close(converter);
	}
	*text = reader_make(converted->data, output - converted->data);
	return input_size;
}

static bool matches_folded(struct reader prefix)
{
	scoped(buffer) struct buffer converted = {};
	bool is_partial = reader_get_remaining(&prefix) == INPUT_PREFIX_SIZE;
	struct folded_line line;

	if (is_utf16(prefix))
		convert_utf16(&prefix, &converted);
	for (const uint8_t *byte = prefix.at; byte < prefix.end; byte++)
		if (*byte < ' ' && !isspace(*byte))
			return false;
	if (!read_line(&prefix, &line))
		return false;
	if (is_partial && !reader_get_remaining(&prefix))
		return !strchr("{<", *line.stack.at) &&
		       memchr(line.stack.at, ';', line.count.end - line.stack.at);
	for (const uint8_t *byte = line.count.at; byte < line.count.end; byte++)
		if (!isdigit(*byte) && *byte != '.')
			return false;
	return isdigit(*line.count.at);
}

/* Nothing calls these, so a name before one is a thread's, as perf's scripts and unspool write. */
static bool is_outermost_name(struct reader name)
{
	static const char *const names[] = {
		"_start",
		"clone",
		"clone3",
		"__clone",
		"__clone3",
		"thread_start",
		"runtime.goexit",
		LOST_FRAME_NAME,
		TRUNCATED_FRAME_NAME,
		"ret_from_fork_asm_[k]",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (reader_get_remaining(&name) == strlen(names[i]) &&
		    reader_skip_prefix(&name, names[i]))
			return true;
	return false;
}

static uint64_t compute_common_divisor(uint64_t left, uint64_t right)
{
	return right ? compute_common_divisor(right, left % right) : left;
}

[[nodiscard]] static struct error *create_line_error(const struct folded_reader *reader,
						     struct reader part, const char *expected)
{
	size_t line_number = 1;

	for (const uint8_t *byte = reader->text.at; byte < part.at; byte++)
		line_number += *byte == '\n';
	return error_create_corrupt(
		part.at - reader->text.at, "line %zu: expected %s, got '%.*s'", line_number,
		expected, (int)MIN(reader_get_remaining(&part), MAX_QUOTED_SIZE), part.at);
}

/* The first pass: validates every line, so that no event precedes an error. */
[[nodiscard]] static struct error *scan_lines(struct folded_reader *reader)
{
	struct reader text = reader->text;
	struct folded_line line;
	size_t line_count = 0, two_count_line_count = 0;

	for (; read_line(&text, &line); line_count++) {
		struct reader names = line.stack;
		uint64_t count;
		size_t depth = 0;

		two_count_line_count += parse_count(split_at_last_word(line.stack).count, &count);
		if (!parse_count(line.count, &count))
			return create_line_error(reader, line.count,
						 "an integer count at the end of the line");
		if (ckd_add(&reader->total, reader->total, count) || reader->total > INT64_MAX)
			return create_line_error(reader, line.count, "a total below 2^63");
		reader->common_divisor = compute_common_divisor(count, reader->common_divisor);
		for (; reader_get_remaining(&names); depth++) {
			struct reader name = read_until(&names, ';');

			reader->has_thread_names |= depth == 1 && is_outermost_name(name);
		}
		if (depth > MAX_IMPORT_DEPTH)
			return create_line_error(reader, line.stack, "at most 65,536 frames");
	}
	if (line_count > 1 && two_count_line_count == line_count)
		return error_create(EINVAL, "every line ends in two counts, as in the output of "
					    "difffolded.pl; give its two inputs to 'unspool diff'");
	return nullptr;
}

static bool remove_suffix(struct reader *name, const char *suffix)
{
	size_t size = strlen(suffix);

	if (reader_get_remaining(name) <= size || memcmp(name->end - size, suffix, size) != 0)
		return false;
	name->end -= size;
	return true;
}

static string_id add_name(struct profile *profile, struct reader name)
{
	return profile_add_bytes(profile, name.at, reader_get_remaining(&name)) ?:
		       profile_add_string(profile, UNKNOWN_NAME);
}

/* Reads one name from `names`, and the inlined calls that follow it. */
static frame_id read_frame(struct folded_reader *reader, struct reader *names)
{
	struct profile *profile = reader->request->profile;
	struct reader name = read_until(names, ';');
	struct frame frame = {.kind = remove_suffix(&name, "_[k]") ? FRAME_KERNEL :
				      remove_suffix(&name, "_[j]") ? FRAME_JIT :
								     FRAME_NATIVE};
	const char *path = frame.kind == FRAME_KERNEL ? "kernel" :
			   frame.kind == FRAME_JIT    ? JIT_MODULE_PATH :
							UNKNOWN_NAME;

	frame.name = add_name(profile, name);
	if (frame.kind == FRAME_NATIVE &&
	    import_is_marker_name(profile_get_string(profile, frame.name)))
		return profile_add_marker(profile, profile_get_string(profile, frame.name));
	frame.module = profile_add_module(
		profile, &(struct module){.path = profile_add_string(profile, path)});
	reader->lines.count = 0;
	for (struct reader rest = *names; frame.kind != FRAME_KERNEL; *names = rest) {
		name = read_until(&rest, ';');
		if (!remove_suffix(&name, "_[i]"))
			break;
		if (!reader->lines.count)
			vector_push(&reader->lines, (struct source_line){});
		vector_push(&reader->lines,
			    (struct source_line){.function = add_name(profile, name)});
	}
	return import_add_frame_with_lines(
		profile, frame, (struct source_lines){reader->lines.items, reader->lines.count});
}

static struct sample read_stack(struct folded_reader *reader, struct reader names)
{
	struct profile *profile = reader->request->profile;
	bool has_thread_name =
		reader->has_thread_names && memchr(names.at, ';', reader_get_remaining(&names));
	string_id name = has_thread_name ? add_name(profile, read_until(&names, ';')) : 0;

	reader->frames.count = 0;
	do
		vector_push(&reader->frames, read_frame(reader, &names));
	while (reader_get_remaining(&names));
	return (struct sample){
		.thread = import_add_thread(profile, (struct process){.name = name},
					    (struct thread){.name = name}),
		.stack = profile_add_stack(profile, reader->frames.items, reader->frames.count)};
}

[[nodiscard]] static struct error *send_lines(struct folded_reader *reader, uint64_t time_ns)
{
	struct reader text = reader->text;
	struct folded_line line;
	/* perf's scripts write sums of periods, which have the period as a common divisor. */
	uint64_t period = reader->total > MAX_EXPANDED_SAMPLES ? reader->common_divisor : 1;
	bool is_expanded = reader->total / period <= MAX_EXPANDED_SAMPLES;

	if (!is_expanded)
		import_warn_about_sample_limit(reader->request);
	while (read_line(&text, &line)) {
		struct sample sample = read_stack(reader, line.stack);

		sample.time_ns = time_ns;
		if (parse_count(line.count, &sample.weight) && sample.weight)
			TRY(import_send_samples(reader->request, sample,
						is_expanded ? sample.weight / period : 1));
	}
	return nullptr;
}

static struct error *read_folded(const struct input_request *request)
{
	scoped(folded_reader) struct folded_reader reader = {.request = request};
	scoped(buffer) struct buffer converted = {};

	TRY(input_stream_peek_all(request->stream, MAX_IMPORT_SIZE, &reader.text));

	size_t size = reader_get_remaining(&reader.text);
	size_t invalid_size = is_utf16(reader.text) ? convert_utf16(&reader.text, &converted) : 0;
	struct recording recording = import_make_recording(reader.text, 0);

	if (invalid_size)
		return error_create_corrupt(size - invalid_size, "invalid UTF-16");
	TRY(scan_lines(&reader));
	recording.types = sample_types_make_for_event("samples", false, false);
	TRY(sink_send(request->sink, &(struct event){.kind = EVENT_BEGIN, .begin = &recording}));
	if (request->stops_after_header)
		return nullptr;
	TRY(send_lines(&reader, recording.start_ns));
	return sink_send(request->sink,
			 &(struct event){.kind = EVENT_END, .end_ns = recording.start_ns});
}

static const struct input_format folded_input = {
	.name = "folded",
	.matches = matches_folded,
	.read = read_folded,
};
REGISTER(input_format, folded_input);
