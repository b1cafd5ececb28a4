/* The top rows of a report, computed while recording. */
#pragma once

#include "profile/sink.h"

/* Creates a streaming sink. `profile` is borrowed. */
struct sink *hottest_create(struct profile *profile);
/* Prints a table, or nothing if there were no samples. */
void hottest_print(struct sink *hottest, FILE *file, size_t rows);
