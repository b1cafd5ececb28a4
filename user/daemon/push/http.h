/*
 * POST requests through libcurl, over a persistent connection. TLS is verified and redirects are
 * not followed. libcurl is loaded with dlopen, because its dependencies would slow every command's
 * start.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/buffer.h"
#include "daemon/push/credentials.h"

struct http;

struct http_options {
	const char *ca_path; /* nullptr for the system's certificate authorities */
	/* Borrowed. A request is aborted within a second of clock_get_time_ns() reaching this
	 * value. */
	const _Atomic uint64_t *deadline_ns;
};

/* Must be called before other threads start. Only one thread at a time may use the result. */
[[nodiscard]] struct error *http_create(const struct http_options *options, struct http **out);
void http_destroy(struct http *http);

/* Accepts only http and https URLs without user, password or query. Errors omit url. */
[[nodiscard]] struct error *http_check_url(struct http *http, const char *url);

struct http_request {
	const char *url;
	const char *const *headers; /* nullptr-terminated */
	const struct credentials *credentials;
	const struct buffer *body;
};

struct http_response {
	long status;
	bool is_protobuf;	      /* according to Content-Type */
	uint64_t retry_after_seconds; /* 0 without a Retry-After header */
	struct buffer body;	      /* truncated to 64 KiB; the caller releases it */
};

/* Returns an error only if no response was received. */
[[nodiscard]] struct error *http_post(struct http *http, const struct http_request *request,
				      struct http_response *out);
