/* Recovers the file that was being written when a daemon was killed or the machine crashed. */
#pragma once

#include "daemon/spool/directory.h"

/* Converts the readable prefix of a FILE_PARTIAL to a FILE_COMPLETE. Deletes an empty file. */
struct error *recover_partial_file(const struct spool_directory *directory, uint64_t timestamp);
