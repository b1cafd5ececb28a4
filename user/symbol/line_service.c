#include "symbol/line_service.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/log.h"
#include "symbol/child/process.h"
#include "symbol/child/reply.h"

#define RESPONSE_TIMEOUT_NS (20 * NS_PER_SECOND)
#define DOWNLOAD_TIMEOUT_NS (600 * NS_PER_SECOND)
#define CLOSE_TIMEOUT_NS NS_PER_SECOND

enum {
	MAX_PENDING_QUERIES = 1 << 20,
	MAX_REPLIES_PER_POLL = 64,
	MAX_CRASH_COUNT = 2, /* the first crash may have another cause than the file */
	FINISH_POLL_INTERVAL_MS = 20,
	MAX_FILE_WARNINGS = 8,
};

/* A child process and the state of the protocol with it. */
struct connection {
	bool downloads;
	bool is_broken; /* no child can be started or initialized */
	struct child_process child;
	/* The file index of each query that awaits a result, starting at `first_in_flight`. */
	VECTOR(uint32_t) in_flight;
	size_t first_in_flight;
	uint64_t last_activity_ns;
	struct reply_strings strings;
};

struct file {
	struct connection *connection; /* nullptr if the handle is free */
	struct module module;	       /* string ids are invalid after profile_clear(); see below */
	char *path;
	struct buffer module_build_id;
	struct build_id build_id;
	struct stat status;
	int fds[MESSAGE_FD_COUNT];
	VECTOR(struct query) queries;
	size_t resolved_count;
	size_t sent_count;
	int crash_count;
	bool is_open_in_child;
	bool is_dropped;
	bool is_closing;   /* a close request awaits the child's empty result */
	bool is_postponed; /* blocked other files in line_service_finish() */
};

struct line_service {
	struct line_service_options options;
	struct profile *profile;
	struct sink *sink;
	struct connection connections[2]; /* indexed by `downloads` */
	VECTOR(struct file) files;	  /* by handle - 1 */
	bool has_drops;
	uint64_t pending_count;
	uint64_t lost_count;
	struct intern_table messages; /* deduplicates message_text */
	struct buffer message_text;   /* separated by newlines */
	struct buffer reply;
};

/* Takes ownership of `text`, and adds it to the summary unless it is a duplicate. */
static void add_diagnostic(struct line_service *service, char *text)
{
	uint32_t known_count = intern_get_count(&service->messages);

	for (char *newline = text; (newline = strchr(newline, '\n'));)
		*newline = '?';
	if (intern_add(&service->messages, text, strlen(text)) > known_count)
		buffer_printf(&service->message_text, "%s%s", known_count ? "\n" : "", text);
	free(text);
}

/* Takes ownership of `text`, which explains why one file has incomplete debug data. */
static void add_file_warning(struct line_service *service, char *text)
{
	log_debug("%s", text);
	if (intern_get_count(&service->messages) >= MAX_FILE_WARNINGS) {
		free(text);
		text = alloc_string("more files have incomplete debug data; --verbose lists them");
	}
	add_diagnostic(service, text);
}

struct error *line_service_check_servers(void)
{
	const char *servers = getenv("DEBUGINFOD_URLS");

	if (servers && *servers)
		return nullptr;
	return error_create(EINVAL,
			    "DEBUGINFOD_URLS names no server; sudo removes it unless run as "
			    "'sudo --preserve-env=DEBUGINFOD_URLS'");
}

struct line_service *line_service_create(const struct line_service_options *options,
					 struct profile *profile, struct sink *sink)
{
	struct line_service *service = NEW(struct line_service);
	struct error *err = options->debuginfod ? line_service_check_servers() : nullptr;

	*service = (struct line_service){.options = *options, .profile = profile, .sink = sink};
	service->connections[true].downloads = true;
	if (err) {
		service->options.debuginfod = false;
		add_diagnostic(service, alloc_string(err->message));
		error_destroy(err);
	}
	return service;
}

static void free_file(const struct line_service *service, struct file *file)
{
	if (!file->connection)
		return;
	for (size_t i = 0; i < MESSAGE_FD_COUNT; i++)
		if (service->options.io_worker_pool)
			io_worker_pool_close_fd(service->options.io_worker_pool, file->fds[i]);
		else
			fd_release(&file->fds[i]);
	free(file->path);
	buffer_release(&file->module_build_id);
	free(file->queries.items);
	*file = (struct file){0};
}

void line_service_destroy(struct line_service *service)
{
	if (!service)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(service->connections); i++) {
		struct connection *connection = &service->connections[i];

		child_process_deinit(&connection->child);
		free(connection->in_flight.items);
		reply_strings_release(&connection->strings);
	}
	vector_for_each(file, &service->files)
		free_file(service, file);
	free(service->files.items);
	intern_table_release(&service->messages);
	buffer_release(&service->message_text);
	buffer_release(&service->reply);
	free(service);
}

static int duplicate_fd(const struct elf_file *elf)
{
	return elf && elf->fd >= 0 ? fcntl(elf->fd, F_DUPFD_CLOEXEC, 0) : -1;
}

uint32_t line_service_add_file(struct line_service *service, module_id id,
			       const struct elf_file *elf, const struct debug_files *debug)
{
	const struct line_service_options *options = &service->options;
	const struct elf_file *source = debug->debug ? debug->debug : elf;
	const struct module *module = profile_get_module(service->profile, id);
	bool has_dwarf = debug_file_has_dwarf(source);
	bool is_supplement_missing = options->lines && !debug->supplement &&
				     elf_file_find_section(source, ".gnu_debugaltlink");
	bool downloads =
		options->debuginfod && (has_dwarf ? is_supplement_missing : elf->build_id.size);
	bool has_requested_data =
		source->fd >= 0 && (options->symbols || (options->lines && has_dwarf));
	size_t index = 0;

	if (debug->mismatched_path && !has_dwarf && !downloads)
		add_file_warning(service,
				 alloc_printf("skipped %s: it is from another build than %s",
					      debug->mismatched_path,
					      profile_get_string(service->profile, module->path)));
	if (!downloads && !has_requested_data)
		return 0;
	while (index < service->files.count && service->files.items[index].connection)
		index++;

	struct file *file = vector_get_or_extend(&service->files, index);

	*file = (struct file){
		.connection = &service->connections[downloads],
		.module = *module,
		.path = alloc_string(profile_get_string(service->profile, module->path)),
		.build_id = elf->build_id,
		.status = source->status,
		.fds = {has_requested_data ? duplicate_fd(source) : -1,
			duplicate_fd(debug->supplement)},
	};
	buffer_append(&file->module_build_id,
		      profile_get_string(service->profile, module->build_id),
		      profile_get_string_size(service->profile, module->build_id));
	return index + 1;
}

void line_service_drop_file(struct line_service *service, uint32_t file)
{
	if (!file)
		return;
	service->files.items[file - 1].is_dropped = true;
	service->has_drops = true;
}

void line_service_query_frame(struct line_service *service, uint32_t handle,
			      const struct frame *frame)
{
	if (!handle || (!service->options.lines && !frame->unnamed))
		return;

	struct file *file = &service->files.items[handle - 1];

	if (file->crash_count >= MAX_CRASH_COUNT || file->connection->is_broken ||
	    service->pending_count >= MAX_PENDING_QUERIES) {
		service->lost_count++;
		return;
	}
	vector_push(&file->queries,
		    (struct query){frame->address, service->options.lines, frame->unnamed});
	service->pending_count++;
}

static void discard_queries(struct line_service *service, struct file *file)
{
	size_t remaining_count = file->queries.count - file->resolved_count;

	service->pending_count -= remaining_count;
	service->lost_count += remaining_count;
	file->queries.count = file->resolved_count = file->sent_count = 0;
	file->crash_count = MAX_CRASH_COUNT;
}

/* Returns the file of the oldest query in flight on `connection`, or nullptr. */
static struct file *get_current_file(const struct line_service *service,
				     const struct connection *connection)
{
	return connection->first_in_flight < connection->in_flight.count ?
		       &service->files
				.items[connection->in_flight.items[connection->first_in_flight]] :
		       nullptr;
}

/* Stops the child. All pending queries are sent again to the next child. */
static void reset_connection(struct line_service *service, struct connection *connection)
{
	child_process_stop(&connection->child);
	connection->in_flight.count = connection->first_in_flight = 0;
	reply_strings_release(&connection->strings);
	vector_for_each(file, &service->files) {
		if (file->connection != connection)
			continue;
		file->sent_count = file->resolved_count;
		file->is_open_in_child = file->is_closing = false;
		if (connection->is_broken)
			discard_queries(service, file);
	}
}

static void disable_connection(struct line_service *service, struct connection *connection,
			       const char *reason)
{
	add_diagnostic(service, alloc_string(reason));
	connection->is_broken = true;
	reset_connection(service, connection);
}

static void handle_child_failure(struct line_service *service, struct connection *connection,
				 int crash_count, const char *failure)
{
	struct file *file = get_current_file(service, connection);

	reset_connection(service, connection);
	if (!file || !file->queries.count || (file->crash_count += crash_count) < MAX_CRASH_COUNT)
		return;
	add_file_warning(service, alloc_printf("the DWARF reader %s on %s", failure, file->path));
	discard_queries(service, file);
}

static bool send_request(struct line_service *service, struct file *file, size_t count)
{
	uint32_t index = file - service->files.items;
	struct connection *connection = file->connection;
	struct request request;

	memset(&request, 0, offsetof(struct request, queries));
	request.file = index;
	request.count = count;
	request.build_id = file->build_id;
	request.size = file->status.st_size;
	request.modified = file->status.st_mtim;
	if (count)
		memcpy(request.queries, file->queries.items + file->sent_count,
		       count * sizeof(struct query));
	if (!message_send(connection->child.socket, &request,
			  offsetof(struct request, queries) + count * sizeof(struct query),
			  file->is_open_in_child ? nullptr : file->fds))
		return false;
	if (!get_current_file(service, connection))
		connection->last_activity_ns = clock_get_time_ns();
	file->is_open_in_child = true;
	file->sent_count += count;
	for (size_t i = 0; i < MAX(count, 1); i++)
		vector_push(&connection->in_flight, index);
	return true;
}

static void send_queries(struct line_service *service, struct file *file)
{
	struct connection *connection = file->connection;

	while (file->sent_count < file->queries.count) {
		size_t count = MIN(file->queries.count - file->sent_count, MAX_REQUEST_QUERIES);
		struct error *err =
			connection->child.pid ?
				nullptr :
				child_process_start(&connection->child, connection->downloads);

		if (err) {
			disable_connection(service, connection, err->message);
			error_destroy(err);
			return;
		}
		if (!send_request(service, file, count))
			return;
	}
}

static void close_file(struct line_service *service, struct file *file)
{
	if (!file->is_open_in_child)
		free_file(service, file);
	else if (!file->is_closing)
		file->is_closing = send_request(service, file, 0);
}

static void send_pending_requests(struct line_service *service)
{
	service->has_drops = false;
	vector_for_each(file, &service->files) {
		if (!file->is_postponed)
			send_queries(service, file);
		if (file->is_dropped && !file->queries.count)
			close_file(service, file);
		service->has_drops |= file->is_dropped;
	}
	vector_for_each(file, &service->files)
		if (file->is_postponed && !get_current_file(service, file->connection))
			send_queries(service, file);
}

static struct error *emit_lines(struct line_service *service, const struct file *file,
				uint64_t address, struct source_lines lines)
{
	struct profile *profile = service->profile;
	struct module module = file->module;

	module.path = profile_add_string(profile, file->path);
	module.build_id =
		profile_add_bytes(profile, file->module_build_id.data, file->module_build_id.size);

	struct event event = {.kind = EVENT_SYMBOLS,
			      .symbols = {profile_add_module(profile, &module), address}};

	profile_set_lines(profile, event.symbols.module, address, lines);
	return sink_send(service->sink, &event);
}

static struct error *handle_result(struct line_service *service, struct connection *connection,
				   const struct reply *result)
{
	struct source_line lines[MAX_INLINE_DEPTH];
	struct file *file = get_current_file(service, connection);

	connection->last_activity_ns = clock_get_time_ns();
	if (++connection->first_in_flight == connection->in_flight.count)
		connection->first_in_flight = connection->in_flight.count = 0;
	if (file->is_closing) {
		free_file(service, file);
		return nullptr;
	}

	struct query query = file->queries.items[file->resolved_count++];

	for (uint32_t i = 0; i < result->count; i++) {
		const struct source_location *location = &result->locations[i];

		lines[i].function = profile_add_string(
			service->profile, i || query.include_name ? location->function : "");
		lines[i].file = profile_add_string(service->profile, location->file);
		lines[i].line = location->line;
	}
	service->pending_count--;
	if (file->resolved_count == file->queries.count)
		file->queries.count = file->resolved_count = file->sent_count = 0;
	if (!result->count)
		return nullptr;
	return emit_lines(service, file, query.address,
			  (struct source_lines){lines, result->count});
}

static struct error *read_message(struct line_service *service, struct connection *connection,
				  struct reader message)
{
	struct reply reply;

	while (!connection->is_broken && reply_read_next(&connection->strings, &message, &reply)) {
		if (reply.fatal_error)
			disable_connection(service, connection, reply.fatal_error);
		else if (!get_current_file(service, connection))
			reader_fail(&message);
		else if (reply.warning)
			add_file_warning(
				service,
				alloc_printf("inlined calls or lines of %s are missing: %.*s",
					     get_current_file(service, connection)->path,
					     MAX_REPLY_STRING, reply.warning));
		else
			TRY(handle_result(service, connection, &reply));
	}
	if (message.failed)
		handle_child_failure(service, connection, MAX_CRASH_COUNT,
				     "sent a malformed reply");
	return nullptr;
}

static uint64_t get_timeout_ns(const struct file *file)
{
	if (file->is_closing)
		return CLOSE_TIMEOUT_NS;
	return file->connection->downloads ? DOWNLOAD_TIMEOUT_NS : RESPONSE_TIMEOUT_NS;
}

static struct error *receive_replies(struct line_service *service, struct connection *connection)
{
	for (int i = 0; connection->child.pid && i < MAX_REPLIES_PER_POLL; i++) {
		void *destination = buffer_reserve(&service->reply, MAX_REPLY_SIZE);
		ssize_t size =
			recv(connection->child.socket, destination, MAX_REPLY_SIZE, MSG_DONTWAIT);

		if (size > 0)
			TRY(read_message(service, connection, reader_make(destination, size)));
		else if (size < 0 && errno == EAGAIN)
			break;
		/* ECONNRESET is reported before earlier replies that are still queued. */
		else if (!size || errno != ECONNRESET)
			handle_child_failure(service, connection, 1,
					     "crashed or ran out of memory");
	}

	const struct file *file = get_current_file(service, connection);

	if (file && clock_get_time_ns() - connection->last_activity_ns > get_timeout_ns(file))
		handle_child_failure(service, connection, MAX_CRASH_COUNT, "hung");
	return nullptr;
}

bool line_service_is_busy(const struct line_service *service)
{
	return service->pending_count || service->has_drops;
}

struct error *line_service_poll(struct line_service *service)
{
	if (!line_service_is_busy(service))
		return nullptr;
	for (size_t i = 0; i < ARRAY_SIZE(service->connections); i++)
		TRY(receive_replies(service, &service->connections[i]));
	send_pending_requests(service);
	return nullptr;
}

/*
 * If the current file has stalled for longer than remains until `deadline_ns`, restarts the child
 * and schedules that file after the other pending files.
 */
static void postpone_stalled_file(struct line_service *service, struct connection *connection,
				  uint64_t since_ns, uint64_t deadline_ns)
{
	struct file *stalled = get_current_file(service, connection);
	uint64_t now = clock_get_time_ns();

	if (!stalled || stalled->is_postponed ||
	    now + (now - MAX(connection->last_activity_ns, since_ns)) < deadline_ns)
		return;
	vector_for_each(file, &service->files)
		if (file != stalled && file->connection == connection && file->queries.count) {
			stalled->is_postponed = true;
			reset_connection(service, connection);
			send_pending_requests(service);
			return;
		}
}

struct error *line_service_finish(struct line_service *service, uint64_t deadline_ns)
{
	uint64_t since_ns = clock_get_time_ns();

	for (;;) {
		struct pollfd sockets[ARRAY_SIZE(service->connections)];

		TRY(line_service_poll(service));
		if (!service->pending_count || clock_get_time_ns() >= deadline_ns)
			return nullptr;
		for (size_t i = 0; i < ARRAY_SIZE(sockets); i++) {
			struct connection *connection = &service->connections[i];

			postpone_stalled_file(service, connection, since_ns, deadline_ns);
			child_process_reset_priority(&connection->child);
			sockets[i] = (struct pollfd){
				connection->child.pid ? connection->child.socket : -1, POLLIN};
		}
		poll(sockets, ARRAY_SIZE(sockets), FINISH_POLL_INTERVAL_MS);
	}
}

struct line_service_totals line_service_totals(struct line_service *service)
{
	struct line_service_totals totals = {.unresolved_count =
						     service->pending_count + service->lost_count};

	for (size_t i = 0; i < ARRAY_SIZE(service->connections); i++)
		totals.cpu_ns += child_process_get_cpu_ns(&service->connections[i].child);
	if (service->pending_count || (service->lost_count && !service->message_text.size))
		add_diagnostic(service, alloc_string("the debug information was not read in time; "
						     "'unspool symbolize' can add the rest"));
	if (service->message_text.size)
		totals.error_message = buffer_get_string(&service->message_text);
	return totals;
}
