/*
 * How the files, mappings and memory of the profiled processes are read. Live processes are read
 * through /proc. Stored records come with their own implementation, because their pids may now
 * belong to unrelated processes.
 */
#pragma once

#include "process/mapped_file.h"
#include "process/snapshot.h"

/* Embed this struct, and use container_of. The callbacks run on I/O workers, and may block. */
struct process_access {
	/* Has the contract of mapped_file_open(). */
	struct error *(*open_file)(const struct process_access *access,
				   const struct file_search *search, struct mapped_file *out);
	/* Has the contract of snapshot_read(). nullptr if there are no mappings to read. */
	void (*read_snapshot)(const struct mapping_record *prototype, bool with_command_line,
			      struct snapshot *out);
	/* Has the contract of process_memory_read(). nullptr if there is no memory to read. */
	bool (*read_memory)(uint32_t tid, uint64_t address, void *out, size_t size);
	/*
	 * The processes are gone, and the records have another clock. The mapping records are all
	 * that is known, open_file() always has the same result, and no runtime attaches.
	 */
	bool is_stored;
};

extern const struct process_access live_process_access;
