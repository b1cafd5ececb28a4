#include "daemon/push/protocol.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/clock.h"
#include "collector.pb-c.h"

enum {
	HTTP_BAD_REQUEST = 400,
	HTTP_NOT_FOUND = 404,
	HTTP_TOO_LARGE = 413,
	HTTP_TOO_MANY_REQUESTS = 429,
	HTTP_BAD_GATEWAY = 502,
	HTTP_GATEWAY_TIMEOUT = 504,
};

static bool is_success(long status)
{
	return status / 100 == 2;
}

static bool is_invalid_request(long status)
{
	return status == HTTP_BAD_REQUEST || status == HTTP_TOO_LARGE;
}

/* Appends base and path to url. Omits path if base already ends with its last segment. */
static void append_endpoint(struct buffer *url, const char *base, const char *path)
{
	buffer_printf(url, "%s", base);
	while (url->data[url->size - 1] == '/')
		url->size--;

	const char *last_segment = strrchr(buffer_get_string(url), '/');

	if (last_segment[-1] == '/' || strcmp(last_segment, strrchr(path, '/')) != 0)
		buffer_append_string(url, path);
}

static char *build_pyroscope_url(const char *base, const struct payload *payload,
				 const struct payload_part *part)
{
	struct buffer url = {0};

	append_endpoint(&url, base, "/ingest");
	buffer_printf(
		&url, "?format=pprof&spyName=unspool&from=%" PRIu64 "&until=%" PRIu64 "&name=",
		part->start_realtime_ns / NS_PER_SECOND, part->end_realtime_ns / NS_PER_SECOND);
	for (const char *cursor = payload->service_name ?: "unspool"; *cursor; cursor++)
		buffer_append_char(&url, isalnum((unsigned char)*cursor) || strchr("-./", *cursor) ?
						 *cursor :
						 '_');
	return buffer_get_string(&url);
}

/*
 * Pyroscope returns 422 (500 for OTLP) for outages, timeouts and rate limits as well as for invalid
 * profiles. Only the error code in the message distinguishes them.
 */
static enum push_result classify_pyroscope_response(const struct http_response *response,
						    struct buffer *reason)
{
	if (is_success(response->status))
		return PUSH_ACCEPTED;
	buffer_append(reason, response->body.data, response->body.size);
	if (is_invalid_request(response->status) ||
	    strstr(buffer_get_string(reason), "invalid_argument"))
		return PUSH_REJECTED;
	return PUSH_RETRY;
}

static char *build_otlp_url(const char *base, const struct payload *payload,
			    const struct payload_part *part)
{
	struct buffer url = {0};

	append_endpoint(&url, base, "/v1development/profiles");
	return buffer_get_string(&url);
}

static enum push_result classify_otlp_success(const struct buffer *body, struct buffer *reason)
{
	Collector__Response *message =
		collector__response__unpack(nullptr, body->size, (uint8_t *)body->data);
	const Collector__PartialSuccess *partial = message ? message->partial_success : nullptr;
	bool has_rejected = partial && partial->rejected_profiles;

	if (has_rejected)
		buffer_printf(reason, "%" PRId64 " of its profiles were rejected. ",
			      partial->rejected_profiles);
	if (partial && partial->error_message)
		buffer_append_string(reason, partial->error_message);
	collector__response__free_unpacked(message, nullptr);
	return has_rejected ? PUSH_REJECTED : PUSH_ACCEPTED;
}

/*
 * The OTLP specification allows retries after four statuses only. It also requires a protobuf body,
 * so any other response is from Pyroscope or a proxy, whose statuses have their usual meaning.
 */
static enum push_result classify_otlp_response(const struct http_response *response,
					       struct buffer *reason)
{
	const struct buffer *body = &response->body;
	long status = response->status;

	if (is_success(status))
		return classify_otlp_success(body, reason);
	if (status == HTTP_NOT_FOUND)
		buffer_append_string(reason, "(a collector needs a profiles pipeline and "
					     "--feature-gates=service.profilesSupport) ");
	if (!response->is_protobuf)
		return classify_pyroscope_response(response, reason);

	Collector__Status *message =
		collector__status__unpack(nullptr, body->size, (uint8_t *)body->data);

	if (message && message->message)
		buffer_append_string(reason, message->message);
	collector__status__free_unpacked(message, nullptr);
	if (status == HTTP_TOO_MANY_REQUESTS ||
	    (status >= HTTP_BAD_GATEWAY && status <= HTTP_GATEWAY_TIMEOUT))
		return PUSH_RETRY;
	return is_invalid_request(status) ? PUSH_REJECTED : PUSH_DEFERRED;
}

struct error *protocol_find(const char *name, const struct protocol **out)
{
	static const char *const pyroscope_headers[] = {"Content-Type: application/octet-stream",
							nullptr};
	static const char *const otlp_headers[] = {"Content-Type: application/x-protobuf",
						   "Content-Encoding: gzip", nullptr};
	static const struct protocol pyroscope = {"pprof", pyroscope_headers, build_pyroscope_url,
						  classify_pyroscope_response};
	static const struct protocol otlp = {"otlp", otlp_headers, build_otlp_url,
					     classify_otlp_response};

	if (strcasecmp(name, "pprof") == 0 || strcasecmp(name, "pyroscope") == 0)
		*out = &pyroscope;
	else if (strcasecmp(name, "otlp") == 0)
		*out = &otlp;
	else
		return error_create(EINVAL, "expected pprof or otlp, got '%s'", name);
	return nullptr;
}
