/* The request URL, request headers and response classification of each push protocol. */
#pragma once

#include "daemon/push/http.h"
#include "daemon/push/payload.h"

enum push_result {
	PUSH_ACCEPTED,
	PUSH_RETRY,
	PUSH_DEFERRED, /* the protocol forbids a retry; the next daemon sends the trace again */
	PUSH_REJECTED, /* the profile is invalid, and is never sent again */
};

struct protocol {
	const char *format;
	const char *const *headers;
	/* The caller frees the returned URL. */
	char *(*build_url)(const char *base, const struct payload *payload,
			   const struct payload_part *part);
	/* Appends the server's error message, if any, to reason. */
	enum push_result (*classify_response)(const struct http_response *response,
					      struct buffer *reason);
};

[[nodiscard]] struct error *protocol_find(const char *name, const struct protocol **out);
