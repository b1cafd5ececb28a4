/* Errors of setup and I/O. nullptr is success; the receiver frees an error or passes it up. */
#pragma once

#include <errno.h>

struct error {
	int code;	/* positive errno value */
	char message[]; /* one line: the cause and, if there is one, the remedy */
};

[[nodiscard]] __attribute__((format(printf, 2, 3), returns_nonnull)) struct error *error_create(
	int code, const char *format, ...);
/* Uses errno as the code, and appends ": " and strerror(errno) to the message. */
[[nodiscard]] __attribute__((format(printf, 1, 2), returns_nonnull)) struct error *error_from_errno(
	const char *format, ...);
/* Consumes `cause`, and prefixes its message with the formatted text and ": ". */
[[nodiscard]] __attribute__((format(printf, 2, 3), returns_nonnull)) struct error *error_wrap(
	struct error *cause, const char *format, ...);
void error_destroy(struct error *err);

/* Returns from the calling function if `expression` evaluates to an error. */
#define TRY(expression)                              \
	do {                                         \
		struct error *tried_ = (expression); \
		if (tried_)                          \
			return tried_;               \
	} while (0)
