/*
 * Decides which frames are a language runtime's internals. The evidence is what every trace stores:
 * a frame's kind, its name, and the file name of its module.
 */
#pragma once

#include "profile/profile.h"

enum code_role : uint8_t {
	ROLE_UNKNOWN, /* never returned; for caches */
	ROLE_NATIVE,  /* an application, a library or a native extension */
	ROLE_C_LIBRARY,
	ROLE_KERNEL,
	ROLE_LANGUAGE, /* a function of the interpreted or JIT-compiled program */
	ROLE_RUNTIME_INTERNAL,
	ROLE_MARKER,
};

/* `module` is a file name without its directory. */
enum code_role code_role_classify(enum frame_kind kind, const char *name, const char *module);
