/*
 * File names sort in creation order unless the clock was set back. While they do not, the hidden
 * file .order lists the names in creation order, for the next daemon.
 */
#pragma once

#include "base/intern.h"
#include "daemon/spool/spool.h"

/* Adds the timestamp (a uint64_t) of each listed file to timestamps, oldest first. */
void creation_order_load(const struct spool_directory *directory, struct intern_table *timestamps);

/* Stores the order of spool->entries, or removes .order if that is the order of their names. */
[[nodiscard]] struct error *creation_order_save(const struct spool *spool);
