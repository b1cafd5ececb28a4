#include "daemon/push/pusher.h"

#include "base/background_thread.h"
#include "base/clock.h"
#include "base/log.h"

#define STOP_TIMEOUT_NS (5 * NS_PER_SECOND)
#define NO_DEADLINE UINT64_MAX

enum {
	MIN_BACKOFF_MS = 1000,
	MAX_BACKOFF_MS = 30000,
	MAX_RETRY_AFTER_SECONDS = 3600,
	ERROR_RESPONSES_BEFORE_REQUEUE = 3,
	MAX_LOGGED_REASON_SIZE = 300,
};

/* A trace in the queue, and the progress of sending it. */
struct push_job {
	uint64_t timestamp;
	size_t sent_part_count;
	unsigned error_response_count; /* for the current part */
	bool has_rejected_part;
};

struct pusher {
	struct pusher_options options;
	struct http *http;
	struct credentials credentials;
	bool rereads_credentials;
	bool has_logged_credentials_error;
	const struct spool_directory *directory;
	pthread_t thread;
	_Atomic uint64_t deadline_ns; /* NO_DEADLINE until pusher_stop() */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	VECTOR(struct push_job) queue; /* the first is being sent */
	struct pusher_totals totals;

	/* Used only by the push thread. State of the first job in the queue: */
	struct payload payload;
	struct push_job job;
	/* Retry state: */
	uint32_t backoff_ms;
	uint64_t retry_ns;	 /* CLOCK_MONOTONIC */
	uint64_t retry_after_ns; /* CLOCK_MONOTONIC; from the Retry-After header */
	char *last_error_message;
};

static struct error *load_credentials(struct pusher *pusher)
{
	const char *path = pusher->options.auth_path;
	struct stat status;
	const char *variable = getenv(PUSH_AUTH_VARIABLE) ?: "";

	if (!path)
		return *variable ? credentials_parse(variable, &pusher->credentials) : nullptr;
	pusher->rereads_credentials = !stat(path, &status) && S_ISREG(status.st_mode);
	return credentials_read(path, &pusher->credentials);
}

/* Reloads auth_path, because tokens are rotated. On an error the previous credentials stay. */
static void refresh_credentials(struct pusher *pusher)
{
	struct credentials reloaded = {0};

	if (!pusher->rereads_credentials)
		return;

	struct error *err = credentials_read(pusher->options.auth_path, &reloaded);

	if (err && !pusher->has_logged_credentials_error)
		log_message("warning: keeping the previous credentials: %s", err->message);
	pusher->has_logged_credentials_error = err;
	if (err) {
		error_destroy(err);
		credentials_release(&reloaded);
		return;
	}
	credentials_release(&pusher->credentials);
	pusher->credentials = reloaded;
}

struct error *pusher_create(const struct pusher_options *options, struct pusher **out)
{
	scoped(pusher) struct pusher *pusher = NEW(struct pusher);

	*pusher = (struct pusher){.options = *options,
				  .deadline_ns = NO_DEADLINE,
				  .lock = PTHREAD_MUTEX_INITIALIZER,
				  .changed = PTHREAD_COND_INITIALIZER};
	TRY(http_create(&(struct http_options){options->ca_path, &pusher->deadline_ns},
			&pusher->http));
	TRY(http_check_url(pusher->http, options->url));
	TRY(load_credentials(pusher));
	unsetenv(PUSH_AUTH_VARIABLE);
	if (pusher->credentials.secrets.count &&
	    strncasecmp(options->url, "https", strlen("https")) != 0)
		log_message("warning: credentials are sent to %s unencrypted; use https",
			    options->url);
	*out = TAKE(pusher);
	return nullptr;
}

void pusher_destroy(struct pusher *pusher)
{
	if (!pusher)
		return;
	http_destroy(pusher->http);
	credentials_release(&pusher->credentials);
	payload_release(&pusher->payload);
	free(pusher->queue.items);
	free(pusher->last_error_message);
	free(pusher);
}

/* Logs a repeated retry reason only once, ignoring libcurl's " after N ms" suffix. */
static void log_push_result(struct pusher *pusher, const char *name, enum push_result result,
			    const char *reason_text)
{
	static const char *const descriptions[] = {
		[PUSH_ACCEPTED] = "was accepted with a warning",
		[PUSH_RETRY] = "could not be pushed, and will be retried",
		[PUSH_DEFERRED] = "could not be pushed, and is deferred to the next start",
		[PUSH_REJECTED] = "was rejected",
	};
	scoped(memory) char *stable_prefix = alloc_string(reason_text);
	char *elapsed = strstr(stable_prefix, " after ");

	if (elapsed)
		*elapsed = '\0';
	if (result == PUSH_RETRY && pusher->last_error_message &&
	    strcmp(stable_prefix, pusher->last_error_message) == 0)
		return;
	log_message("%s %s: %s", name, descriptions[result], reason_text);
	free(pusher->last_error_message);
	pusher->last_error_message = TAKE(stable_prefix);
}

static enum push_result handle_response(struct pusher *pusher, const char *name,
					const struct http_response *response)
{
	scoped(buffer) struct buffer reason = {0};
	enum push_result result = pusher->options.protocol->classify_response(response, &reason);
	const char *text = buffer_get_string(&reason);

	if (result == PUSH_ACCEPTED && !*text)
		return result;
	if (credentials_appear_in(&pusher->credentials, text))
		text = "(response body omitted: it contains credentials)";

	int length = MIN(strcspn(text, "\r\n"), MAX_LOGGED_REASON_SIZE);
	scoped(memory) char *reason_text =
		alloc_printf("HTTP %ld%s%.*s", response->status, length ? " " : "", length, text);

	log_push_result(pusher, name, result, reason_text);
	pusher->job.error_response_count++;
	if (result == PUSH_RETRY)
		pusher->retry_after_ns =
			clock_read(CLOCK_MONOTONIC) +
			MIN(response->retry_after_seconds, MAX_RETRY_AFTER_SECONDS) * NS_PER_SECOND;
	return result;
}

static enum push_result send_part(struct pusher *pusher, const char *name,
				  const struct payload_part *part)
{
	const struct protocol *protocol = pusher->options.protocol;
	scoped(memory) char *url = protocol->build_url(pusher->options.url, &pusher->payload, part);
	struct http_request request = {url, protocol->headers, &pusher->credentials, &part->body};
	struct http_response response = {0};

	refresh_credentials(pusher);

	struct error *err = http_post(pusher->http, &request, &response);
	enum push_result result = err ? PUSH_RETRY : handle_response(pusher, name, &response);

	if (err)
		log_push_result(pusher, name, result, err->message);
	error_destroy(err);
	buffer_release(&response.body);
	return result;
}

static struct error *load_trace(struct pusher *pusher, uint64_t timestamp, const char *name)
{
	struct stat status;
	scoped(fd) int fd =
		spool_directory_open_file(pusher->directory, timestamp, FILE_COMPLETE, &status);

	if (fd < 0 && errno == ENOENT)
		return error_create(ENOENT, "%s was deleted before it could be pushed", name);
	if (fd < 0)
		return error_from_errno("cannot open %s", name);
	if (pusher->payload.parts.count)
		return nullptr;
	return payload_read(fd, name, pusher->options.protocol->format, &pusher->payload);
}

/* Resumes at pusher->job.sent_part_count. */
static enum push_result send_trace(struct pusher *pusher, uint64_t timestamp)
{
	struct file_name name = file_name_format(timestamp, FILE_COMPLETE);
	struct push_job *job = &pusher->job;
	struct error *err = load_trace(pusher, timestamp, name.text);

	if (err) {
		enum push_result result = err->code == ENOENT ? PUSH_REJECTED : PUSH_DEFERRED;

		log_message("%s", err->message);
		error_destroy(err);
		return result;
	}
	for (; job->sent_part_count < pusher->payload.parts.count; job->sent_part_count++) {
		enum push_result result = send_part(
			pusher, name.text, &pusher->payload.parts.items[job->sent_part_count]);

		if (result == PUSH_RETRY || result == PUSH_DEFERRED)
			return result;
		job->has_rejected_part |= result == PUSH_REJECTED;
		job->error_response_count = 0;
		pusher->backoff_ms = 0;
	}
	return job->has_rejected_part ? PUSH_REJECTED : PUSH_ACCEPTED;
}

/* Exponential backoff. The jitter prevents many daemons from retrying simultaneously. */
static void schedule_retry(struct pusher *pusher)
{
	pusher->backoff_ms = MIN(MAX(2 * pusher->backoff_ms, MIN_BACKOFF_MS), MAX_BACKOFF_MS);

	uint64_t wait_ms = pusher->backoff_ms / 2 + arc4random_uniform(pusher->backoff_ms / 2);

	pusher->retry_ns =
		MAX(clock_read(CLOCK_MONOTONIC) + wait_ms * NS_PER_MS, pusher->retry_after_ns);
}

static void dequeue_job(struct pusher *pusher)
{
	struct push_job *queue = pusher->queue.items;

	memmove(queue, queue + 1, --pusher->queue.count * sizeof(*queue));
	payload_release(&pusher->payload);
}

/* Requires pusher->lock. */
static void apply_push_result(struct pusher *pusher, enum push_result result)
{
	pusher->totals.pushed += result == PUSH_ACCEPTED;
	pusher->totals.failed += result != PUSH_ACCEPTED;
	pusher->totals.dropped += result == PUSH_REJECTED;
	pusher->totals.pending -= result == PUSH_ACCEPTED || result == PUSH_REJECTED;
	if (result == PUSH_ACCEPTED)
		free(TAKE(pusher->last_error_message));
	if (result != PUSH_RETRY) {
		dequeue_job(pusher);
		return;
	}
	schedule_retry(pusher);
	pusher->queue.items[0] = pusher->job;
	/* The error may be specific to this trace, which must not block later ones. */
	if (pusher->job.error_response_count >= ERROR_RESPONSES_BEFORE_REQUEUE) {
		dequeue_job(pusher);
		vector_push(&pusher->queue, pusher->job);
	}
}

/* Requires pusher->lock. Returns false if the thread must exit. pusher_stop() ends a backoff. */
static bool wait_for_job(struct pusher *pusher)
{
	while (pusher->deadline_ns == NO_DEADLINE) {
		struct timespec retry = timespec_from_ns(pusher->retry_ns);

		if (!pusher->queue.count)
			pthread_cond_wait(&pusher->changed, &pusher->lock);
		else if (clock_read(CLOCK_MONOTONIC) < pusher->retry_ns)
			pthread_cond_clockwait(&pusher->changed, &pusher->lock, CLOCK_MONOTONIC,
					       &retry);
		else
			return true;
	}
	return pusher->queue.count && clock_get_time_ns() < pusher->deadline_ns &&
	       clock_read(CLOCK_MONOTONIC) >= pusher->retry_after_ns;
}

static void *run_pusher(void *argument)
{
	struct pusher *pusher = argument;

	pthread_setname_np(pthread_self(), "unspool-push");
	pthread_mutex_lock(&pusher->lock);
	while (wait_for_job(pusher)) {
		pusher->job = pusher->queue.items[0];

		uint64_t timestamp = pusher->job.timestamp;
		bool is_stopping = pusher->deadline_ns != NO_DEADLINE;

		pthread_mutex_unlock(&pusher->lock);

		enum push_result result = send_trace(pusher, timestamp);

		if (result == PUSH_ACCEPTED || result == PUSH_REJECTED)
			spool_directory_remove_file(pusher->directory, timestamp, FILE_UNSENT);
		pthread_mutex_lock(&pusher->lock);
		apply_push_result(pusher, result);
		if (is_stopping && result == PUSH_RETRY)
			break;
	}
	pthread_mutex_unlock(&pusher->lock);
	return nullptr;
}

struct error *pusher_start(struct pusher *pusher, const struct spool *spool)
{
	pusher->directory = &spool->directory;
	vector_for_each(entry, &spool->entries)
		if (spool_directory_has_file(pusher->directory, entry->timestamp, FILE_UNSENT))
			pusher_add(pusher, entry->timestamp);
	return background_thread_start(run_pusher, pusher, &pusher->thread);
}

void pusher_add(struct pusher *pusher, uint64_t timestamp)
{
	pthread_mutex_lock(&pusher->lock);
	vector_push(&pusher->queue, (struct push_job){.timestamp = timestamp});
	pusher->totals.pending++;
	pthread_cond_signal(&pusher->changed);
	pthread_mutex_unlock(&pusher->lock);
}

struct pusher_totals pusher_get_totals(struct pusher *pusher)
{
	pthread_mutex_lock(&pusher->lock);

	struct pusher_totals totals = pusher->totals;

	pthread_mutex_unlock(&pusher->lock);
	return totals;
}

void pusher_stop(struct pusher *pusher)
{
	pthread_mutex_lock(&pusher->lock);
	pusher->deadline_ns = clock_get_time_ns() + STOP_TIMEOUT_NS;
	pthread_cond_signal(&pusher->changed);
	pthread_mutex_unlock(&pusher->lock);
	pthread_join(pusher->thread, nullptr);
}
