/* The owner of an interpreter's frames that stand for no particular function. */
#pragma once

#include "process/code_owner.h"

/* The addresses of such frames. */
enum placeholder : uint8_t {
	PLACEHOLDER_UNKNOWN_FUNCTION, /* "[unknown LANGUAGE code]" */
	PLACEHOLDER_MISSING_FRAMES,   /* "[truncated]" */
	PLACEHOLDER_GARBAGE_COLLECTION,
	PLACEHOLDER_JIT_CODE, /* "[LANGUAGE JIT code]" */
};

/* `language` must be a string literal. The caller retires the result. */
struct code_owner *placeholder_owner_create(const char *language);
