#include "runtime/jit_map/name_file.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/memory_budget.h"

/* A file's time comes from a clock that is up to one timer tick behind. */
#define TICK_NS (10 * NS_PER_MS)

enum { TAIL_SIZE = 4096, STDIO_BLOCK_SIZE = 4096, CHUNKS_PER_READ = 8 };

/* DONT_SYNC: a network or FUSE file system answers from its cache. */
static bool read_status(int fd, int sync, struct statx *out)
{
	return !statx(fd, "", AT_EMPTY_PATH | sync, STATX_SIZE | STATX_MTIME | STATX_NLINK, out);
}

static uint64_t get_mtime_ns(const struct statx *status)
{
	return status->stx_mtime.tv_sec * NS_PER_SECOND + status->stx_mtime.tv_nsec;
}

static bool is_unchanged(const struct name_file *file, const struct statx *status)
{
	return !file->has_more && status->stx_size == file->status.stx_size &&
	       get_mtime_ns(status) == get_mtime_ns(&file->status) &&
	       status->stx_nlink == file->status.stx_nlink;
}

bool name_file_is_current(struct name_file *file, uint64_t now)
{
	struct statx status;

	if (file->fd < 0 || file->is_unusable)
		return true;
	if (!read_status(file->fd, AT_STATX_DONT_SYNC, &status) || !is_unchanged(file, &status))
		return false;
	if (!file->is_lagging)
		file->complete_ns = now;
	return true;
}

static uint64_t hash_tail(const struct name_file *file)
{
	char tail[TAIL_SIZE];
	size_t size = MIN(file->offset, sizeof(tail));
	ssize_t bytes_read = pread(file->fd, tail, size, (off_t)(file->offset - size));

	return XXH3_64bits(tail, MAX(bytes_read, 0));
}

static void restart_parsing(struct name_file *file)
{
	code_table_release(&file->older);
	file->older = file->parser.table;
	file->parser.table = (struct code_table){0};
	jit_symbol_parser_release(&file->parser);
	file->change =
		(struct time_span){file->older.size ? file->complete_ns : 0, clock_get_time_ns()};
	file->offset = 0;
	file->is_unusable = false;
}

void name_file_adopt(struct name_file *file, int fd)
{
	if (file->fd >= 0)
		restart_parsing(file);
	fd_release(&file->fd);
	file->fd = fd;
	file->status = (struct statx){0};
}

static bool was_rewritten(const struct name_file *file, const struct statx *status)
{
	bool is_empty = !file->parser.table.size, has_same_size = status->stx_size == file->offset;

	if (!file->offset || file->parse != perf_map_parse)
		return false;
	/* An append sets the time just before the size, so a log can be seen in between. */
	if (!file->has_more && is_empty && has_same_size)
		return true;
	return status->stx_size < file->offset || hash_tail(file) != file->tail_hash;
}

/* Parsed names can use many times the memory of their text, which is known only after parsing. */
static void parse_chunk(struct name_file *file, const char *data, size_t size)
{
	struct jit_symbol_parser *parser = &file->parser;
	size_t before = code_table_get_memory(&parser->table);
	bool fits = memory_budget_reserve(size);

	parser->is_memory_low = !memory_budget_is_half_free();
	if (fits)
		file->offset += file->parse(parser, data, size);
	parser->is_malformed |=
		!fits ||
		!memory_budget_reserve(MAX(code_table_get_memory(&parser->table), before) - before);
}

static void parse_appended_data(struct name_file *file, uint64_t end)
{
	scoped(buffer) struct buffer chunk = {0};

	for (int i = 0; i < CHUNKS_PER_READ && file->offset < end; i++) {
		size_t size = MIN(end - file->offset, JIT_PARSER_CHUNK_SIZE);
		ssize_t bytes_read =
			pread(file->fd, buffer_reserve(&chunk, size), size, (off_t)file->offset);

		if (bytes_read <= 0)
			return;
		parse_chunk(file, chunk.data, bytes_read);
		if (bytes_read < JIT_PARSER_CHUNK_SIZE || file->parser.is_malformed)
			return;
	}
	file->has_more = file->offset < end;
}

/* A killed writer leaves only complete stdio blocks, so the last line may be truncated. */
static void parse_unterminated_line(struct name_file *file)
{
	uint64_t end = file->status.stx_size;
	char line[MAX_JIT_NAME_SIZE];

	if (file->parse != perf_map_parse || file->has_more || file->is_unusable ||
	    file->offset >= end || end % STDIO_BLOCK_SIZE == 0)
		return;

	ssize_t bytes_read = pread(file->fd, line, MIN(end - file->offset, sizeof(line) - 1),
				   (off_t)file->offset);

	if (bytes_read > 0) {
		line[bytes_read] = '\n';
		perf_map_parse(&file->parser, line, bytes_read + 1);
		file->revision++;
	}
}

/* Preemption between the two clock reads makes the offset too small, so it is measured twice. */
static uint64_t measure_monotonic_offset(void)
{
	int64_t offset = INT64_MIN;

	for (int i = 0; i < 2; i++) {
		uint64_t now_ns = clock_get_time_ns();
		int64_t measured = (int64_t)(now_ns - clock_read(CLOCK_MONOTONIC));

		offset = MAX(offset, measured);
	}
	return offset;
}

static void read_changes(struct name_file *file, const struct statx *status,
			 struct time_span lifetime)
{
	struct jit_symbol_parser *parser = &file->parser;
	uint64_t now = clock_get_time_ns();
	int64_t age_ns = (int64_t)(clock_read(CLOCK_REALTIME) - get_mtime_ns(status));
	uint64_t written_ns = now - MIN((uint64_t)MAX(age_ns, 0), now);

	if (written_ns > lifetime.last_ns) {
		file->has_more = false;
		return;
	}
	if (was_rewritten(file, status))
		restart_parsing(file);
	file->status = *status;
	file->has_more = false;
	parser->load_time = (struct time_span){file->complete_ns, MIN(written_ns + TICK_NS, now)};
	parser->load_time.last_ns = MAX(parser->load_time.last_ns, parser->load_time.first_ns + 1);
	parser->lifetime = (struct time_span){lifetime.first_ns, now};
	parser->monotonic_offset_ns = measure_monotonic_offset();
	if (written_ns + TICK_NS < lifetime.first_ns && !parser->table.size)
		file->offset = status->stx_size;
	else
		parse_appended_data(file, MIN(status->stx_size, MAX_NAME_FILE_SIZE));
	file->tail_hash = hash_tail(file);
	file->is_unusable =
		parser->is_malformed || (!file->has_more && status->stx_size > MAX_NAME_FILE_SIZE);
	/* Output that is buffered is empty at first, and then ends in mid-record. */
	file->is_lagging = !file->offset || file->offset != status->stx_size ||
			   status->stx_size % STDIO_BLOCK_SIZE == 0;
	if (file->is_lagging && parser->last_timestamp_ns)
		file->complete_ns = parser->last_timestamp_ns;
	else if (parser->table.size && !file->has_more)
		file->complete_ns = parser->load_time.last_ns;
	file->revision++;
}

void name_file_read(struct name_file *file, struct time_span lifetime, bool is_last)
{
	uint64_t checked_ns = clock_get_time_ns();
	struct statx status;

	if (file->fd < 0 || file->is_unusable)
		return;
	if (!read_status(file->fd, AT_STATX_SYNC_AS_STAT, &status)) {
		file->is_unusable = true;
		file->has_more = false;
		return;
	}
	if (!is_unchanged(file, &status))
		read_changes(file, &status, lifetime);
	if (!file->is_lagging)
		file->complete_ns = checked_ns;
	if (is_last)
		parse_unterminated_line(file);
}

void name_file_check(struct name_file *file, struct code_observation observation)
{
	observation.since.first_ns = MAX(observation.since.first_ns, file->complete_ns);
	if (file->is_lagging && observation.since.first_ns < observation.since.last_ns)
		file->revision += code_table_check(&file->parser.table, &observation);
}

struct code_name name_file_find(const struct name_file *file, uint64_t address,
				struct time_span span)
{
	struct code_name none = {.valid_since_ns = UINT64_MAX};

	/* Unread data may replace any code. */
	if (file->has_more || (file->is_unusable && span.last_ns > file->complete_ns))
		return none;

	struct code_name name = code_table_find(&file->parser.table, address, span);

	name.valid_since_ns = MAX(name.valid_since_ns, file->change.last_ns);
	if (span.first_ns >= file->change.last_ns)
		return name;

	struct code_name older = code_table_find(&file->older, address, span);

	older.valid_since_ns = UINT64_MAX;
	if (span.last_ns <= file->change.first_ns) {
		older.is_listed = true;
		return older;
	}
	if (!name.is_listed || !older.is_listed)
		return name.is_listed ? name : older;
	none.is_listed = true;
	return name.function && older.function && strcmp(name.function, older.function) == 0 ?
		       name :
		       none;
}

void name_file_release(struct name_file *file)
{
	fd_release(&file->fd);
	jit_symbol_parser_release(&file->parser);
	code_table_release(&file->older);
}
