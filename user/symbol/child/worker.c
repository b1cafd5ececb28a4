#include "symbol/child/worker.h"

#include <malloc.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "profile/profile.h"
#include "symbol/child/confine.h"
#include "symbol/child/download.h"
#include "symbol/child/protocol.h"
#include "symbol/debug_file.h"
#include "symbol/dwarf/source_map.h"

#define FLUSH_INTERVAL_NS (50 * NS_PER_MS)
#define MAX_CACHED_BYTES (UINT64_C(1) << 30)

struct file {
	bool is_open;
	bool has_warned;
	struct elf_file *elf;
	struct elf_file *supplement;
	struct source_map *map; /* a cache: may be evicted and rebuilt */
};

struct worker {
	struct downloader *downloader; /* nullptr without --debuginfod */
	VECTOR(struct file) files;
	struct intern_table strings;
	size_t strings_size;
	struct buffer reply;
	uint64_t flushed_ns;
};

static void flush_reply(struct worker *worker)
{
	if (worker->reply.size &&
	    send(CHILD_SOCKET_FD, worker->reply.data, worker->reply.size, MSG_NOSIGNAL) < 0)
		_exit(EXIT_FAILURE);
	worker->reply.size = 0;
	worker->flushed_ns = clock_get_time_ns();
}

static void start_record(struct worker *worker, enum reply_kind kind, size_t size)
{
	if (worker->reply.size + 1 + size > MAX_REPLY_SIZE)
		flush_reply(worker);
	buffer_append_char(&worker->reply, kind);
}

static void add_text_record(struct worker *worker, enum reply_kind kind, const char *text,
			    size_t length)
{
	start_record(worker, kind, length + 1);
	buffer_append(&worker->reply, text, length);
	buffer_append_char(&worker->reply, '\0');
}

static uint32_t intern_string(struct worker *worker, const char *text)
{
	size_t length = strnlen(text, MAX_REPLY_STRING - 1);
	uint32_t previous_count = intern_get_count(&worker->strings);
	uint32_t number = intern_add(&worker->strings, text, length);

	if (number > previous_count) {
		add_text_record(worker, REPLY_STRING, text, length);
		worker->strings_size += length + 1;
	}
	return number;
}

static void add_result(struct worker *worker, const struct source_location *locations,
		       uint32_t count)
{
	struct source_line lines[MAX_INLINE_DEPTH];

	if (worker->strings_size + 2 * count * MAX_REPLY_STRING > MAX_REPLY_STRINGS_SIZE) {
		start_record(worker, REPLY_RESET, 0);
		intern_table_release(&worker->strings);
		worker->strings_size = 0;
	}
	for (uint32_t i = 0; i < count; i++) {
		lines[i].function = intern_string(worker, locations[i].function);
		lines[i].file = intern_string(worker, locations[i].file);
		lines[i].line = locations[i].line;
	}
	start_record(worker, REPLY_RESULT, sizeof(count) + count * sizeof(*lines));
	buffer_append(&worker->reply, &count, sizeof(count));
	buffer_append(&worker->reply, lines, count * sizeof(*lines));
}

/* Consumes `err`, and sends it if it is the first for `file`. Returns whether `err` was set. */
static bool report_error(struct worker *worker, struct file *file, struct error *err)
{
	if (!err)
		return false;
	if (!file->has_warned)
		add_text_record(worker, REPLY_WARNING, err->message,
				strnlen(err->message, MAX_REPLY_STRING - 1));
	file->has_warned = true;
	error_destroy(err);
	return true;
}

static void download_missing_files(struct worker *worker, struct file *file,
				   const struct build_id *id)
{
	struct elf_file *fetched = nullptr;

	if (!file->elf || !debug_file_has_dwarf(file->elf))
		fetched = downloader_fetch(worker->downloader, id);
	if (fetched) {
		elf_file_destroy(file->elf);
		file->elf = fetched;
	}
	if (file->elf && !file->supplement) {
		struct build_id supplement = debug_file_get_supplement_id(file->elf);

		file->supplement = downloader_fetch(worker->downloader, &supplement);
	}
}

/* Takes ownership of `fds`. */
static void open_file(struct worker *worker, struct file *file, const struct request *request,
		      const int fds[MESSAGE_FD_COUNT])
{
	file->is_open = true;
	if (fds[0] >= 0 && !report_error(worker, file, elf_file_open(fds[0], &file->elf))) {
		file->elf->status.st_size = request->size;
		file->elf->status.st_mtim = request->modified;
	}
	if (fds[1] >= 0)
		report_error(worker, file, elf_file_open(fds[1], &file->supplement));
	if (worker->downloader)
		download_missing_files(worker, file, &request->build_id);
}

static void close_file(struct file *file)
{
	source_map_destroy(file->map);
	elf_file_destroy(file->elf);
	elf_file_destroy(file->supplement);
	*file = (struct file){0};
}

/* libdw maps the file, so writes by its owner would change the data being parsed. */
static bool is_unchanged(struct worker *worker, struct file *file)
{
	scoped(buffer) struct buffer empty = {0};

	return !report_error(worker, file, elf_file_read(file->elf, 0, 0, &empty));
}

static void handle_request(struct worker *worker, struct file *file, const struct request *request)
{
	struct source_location locations[MAX_INLINE_DEPTH];

	if (file->elf && !file->map)
		file->map = source_map_create(file->elf, file->supplement);

	bool is_usable = file->elf && is_unchanged(worker, file);

	for (uint32_t i = 0; i < request->count; i++) {
		const struct query *entry = &request->queries[i];
		struct source_query query = {entry->address, entry->include_lines,
					     entry->include_name};
		size_t count = is_usable ? source_map_find(file->map, query, locations) : 0;

		if (count)
			is_usable = is_unchanged(worker, file);
		if (file->map)
			report_error(worker, file, source_map_take_error(file->map));
		add_result(worker, locations, is_usable ? count : 0);
		if (clock_get_time_ns() - worker->flushed_ns > FLUSH_INTERVAL_NS)
			flush_reply(worker);
	}
	/* Lets the parent attribute a crash during the next request to the right file. */
	flush_reply(worker);
}

static void evict_source_maps(struct worker *worker, const struct file *in_use)
{
	struct mallinfo2 memory = mallinfo2();

	if (memory.uordblks + memory.hblkhd <= MAX_CACHED_BYTES)
		return;
	vector_for_each(file, &worker->files)
		if (file != in_use)
			source_map_destroy(TAKE(file->map));
}

static void serve_requests(struct worker *worker)
{
	struct request request;
	int fds[MESSAGE_FD_COUNT];

	while (message_receive(CHILD_SOCKET_FD, &request, sizeof(request), fds)) {
		struct file *file = vector_get_or_extend(&worker->files, request.file);

		if (!request.count) {
			close_file(file);
			add_result(worker, nullptr, 0);
			flush_reply(worker);
			continue;
		}
		if (!file->is_open)
			open_file(worker, file, &request, fds);
		if (!file->map)
			evict_source_maps(worker, file);
		handle_request(worker, file, &request);
	}
}

int dwarf_worker_main(int argc, char **argv)
{
	bool downloads = argc > 1 && strcmp(argv[1], CHILD_FETCH_ARGUMENT) == 0;
	struct worker worker = {0};
	struct error *err = downloads ? downloader_create(&worker.downloader) : nullptr;

	prctl(PR_SET_NAME, "unspool-dwarf");
	if (!err)
		err = confine_process(CHILD_PARENT_DEATH_FD, downloads);
	if (err) {
		add_text_record(&worker, REPLY_FATAL_ERROR, err->message, strlen(err->message));
		flush_reply(&worker);
	} else {
		serve_requests(&worker);
	}
	/* Exits without freeing, which can be slow for gigabytes of small allocations. */
	_exit(err ? EXIT_FAILURE : EXIT_SUCCESS);
}
