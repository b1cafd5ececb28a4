/* Predicts the ELF files that a command will load, without running any code of theirs. */
#pragma once

#include "base/intern.h"

/* Returns the path that execvp() would run for `name`, as a new string, or nullptr. */
char *command_find_executable(const char *name);

/*
 * Adds paths to `out`: the command's executable, other arguments that name one (as after `env` or
 * `sh -c`), script interpreters, LD_PRELOAD, and the libraries that these need. The result may
 * include files that the command never loads.
 */
void command_list_files(char *const *arguments, struct intern_table *out);
/* Adds the libraries in LD_LIBRARY_PATH and the loader's cache whose names start with `prefix`. */
void command_list_libraries(const char *prefix, struct intern_table *out);
