/* Applies mapping records and /proc snapshots to a process's address space. For the drain thread.
 */
#pragma once

#include "process/live_process.h"
#include "process/snapshot.h"

/* Returns the mapping for `record`, with a new reference to its binary. */
typedef struct mapping mapping_resolver(const struct live_process *process,
					const struct mapping_record *record);

/* Where anonymous `record` replaces a file's code, that range becomes a candidate copy of it. */
void mapping_update_apply_record(struct live_process *process, const struct mapping_record *record,
				 mapping_resolver *resolve);

/*
 * Applies the changes that perf does not report: munmap() and mremap(). The ranges in
 * `process->recent_mappings` may be newer than `snapshot`, and are skipped.
 */
void mapping_update_reconcile(struct live_process *process, const struct snapshot *snapshot,
			      mapping_resolver *resolve);
