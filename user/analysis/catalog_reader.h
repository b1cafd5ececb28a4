/* Reads the selected files of a catalog, and delivers each sample once. */
#pragma once

#include "analysis/catalog.h"
#include "profile/sink.h"

/*
 * Sends everything but EVENT_FINISH to sink. A sample that an earlier input already held is
 * dropped, with a warning. A corrupt file in a directory is read up to the corruption, with a
 * warning.
 */
[[nodiscard]] struct error *catalog_read(struct catalog *catalog, struct profile *profile,
					 struct sink *sink);
