#include "daemon/spool/recovery.h"

#include "base/log.h"
#include "format/format.h"
#include "format/trace_reader.h"

/* Forwards events to writer, and tracks the state needed to end the copy of a corrupt trace. */
struct copier {
	struct sink sink;
	struct sink *writer;
	bool has_begun;
	bool has_ended;
	bool has_failed; /* writer returned an error */
	uint64_t latest_ns;
};

static struct error *copier_accept(struct sink *sink, const struct event *event)
{
	struct copier *copier = container_of(sink, struct copier, sink);
	struct error *err = sink_send(copier->writer, event);

	if (event->kind == EVENT_BEGIN)
		copier->latest_ns = event->begin->start_ns;
	if (event->kind == EVENT_SAMPLE)
		copier->latest_ns = MAX(copier->latest_ns, event->sample.time_ns);
	copier->has_begun |= event->kind == EVENT_BEGIN;
	copier->has_ended |= event->kind == EVENT_END;
	copier->has_failed |= err != nullptr;
	return err;
}

/* Returns ENODATA if input_fd contains no event. */
static struct error *copy_trace(int input_fd, int output_fd, const char *name)
{
	scoped(profile) struct profile *profile = profile_create();
	scoped(output) struct output *output = output_create_from_fd(output_fd, name);
	scoped(sink) struct sink *writer = nullptr;
	const struct format *format;

	TRY(format_select("perfetto", name, &format));
	TRY(format_create_sink(format, &(struct format_options){profile, output}, &writer));

	struct copier copier = {{.accept = copier_accept, .streams = true}, writer};
	struct error *err = trace_read(input_fd, name, profile, &copier.sink);

	if (copier.has_failed || (err && err->code == EIO))
		return err;
	log_debug_error(err);
	if (!copier.has_begun)
		return error_create(ENODATA, "%s contains no event", name);
	if (!copier.has_ended)
		TRY(sink_send(writer, &(struct event){EVENT_END, .end_ns = copier.latest_ns}));
	TRY(sink_signal(writer, EVENT_FINISH));
	return fdatasync(output_fd) ? error_from_errno("cannot write %s", name) : nullptr;
}

static struct error *rewrite_partial_file(const struct spool_directory *directory,
					  uint64_t timestamp, int partial)
{
	struct file_name name = file_name_format(timestamp, FILE_PARTIAL);

	spool_directory_remove_file(directory, timestamp, FILE_REWRITTEN);

	scoped(fd) int copy = spool_directory_create_file(directory, timestamp, FILE_REWRITTEN);

	if (copy < 0)
		return error_from_errno("cannot create a copy of %s", name.text);
	TRY(copy_trace(partial, copy, name.text));
	return spool_directory_rename_file(directory, timestamp, FILE_REWRITTEN, FILE_PARTIAL);
}

struct error *recover_partial_file(const struct spool_directory *directory, uint64_t timestamp)
{
	struct file_name name = file_name_format(timestamp, FILE_COMPLETE);
	struct stat status;
	scoped(fd) int partial =
		spool_directory_open_file(directory, timestamp, FILE_PARTIAL, &status);

	if (partial < 0 || spool_directory_has_file(directory, timestamp, FILE_COMPLETE))
		return nullptr;

	struct error *err = rewrite_partial_file(directory, timestamp, partial);
	bool is_empty = !status.st_size || (err && err->code == ENODATA);

	spool_directory_remove_file(directory, timestamp, FILE_REWRITTEN);
	if (is_empty)
		spool_directory_remove_file(directory, timestamp, FILE_PARTIAL);
	else if (err) /* The trace reader accepts a truncated file, with a warning. */
		log_message("keeping %s in its truncated state: %s", name.text, err->message);
	else
		log_message("recovered %s", name.text);
	error_destroy(err);
	return is_empty ? nullptr :
			  spool_directory_rename_file(directory, timestamp, FILE_PARTIAL,
						      FILE_COMPLETE);
}
