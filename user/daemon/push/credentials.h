/*
 * Authentication for push requests. Each line is a header ("Name: value"), "user:password", a token
 * or a '#' comment. Error messages give the line number, and never the content of a line.
 */
#pragma once

#include "base/error.h"
#include "base/vector.h"

/* A zeroed struct is empty. */
struct credentials {
	VECTOR(char *) headers;
	VECTOR(char *) secrets; /* substrings that must not be logged */
	char *user_and_password;
	bool has_authorization;
};

/* Both fail on ambiguous or empty input. The caller releases out, also after an error. */
[[nodiscard]] struct error *credentials_parse(const char *text, struct credentials *out);
[[nodiscard]] struct error *credentials_read(const char *path, struct credentials *out);
void credentials_release(struct credentials *credentials);

/* Returns whether text, such as a response body, contains one of credentials->secrets. */
bool credentials_appear_in(const struct credentials *credentials, const char *text);
