/* Removes from a command line every argument that is not known to be free of secrets. */
#pragma once

#include "profile/profile.h"

/*
 * Interns `arguments`, which are `size` bytes with a NUL between them. Unless `is_full` is set,
 * each run of arguments outside the allowlist becomes "***". Redacting the result does not change
 * it.
 */
string_id profile_add_command_line(struct profile *profile, const char *arguments, size_t size,
				   bool is_full);
