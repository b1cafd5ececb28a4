#include "process/process_access.h"

#include "process/memory.h"

static struct error *open_live_file(const struct process_access *access,
				    const struct file_search *search, struct mapped_file *out)
{
	return mapped_file_open(search, out);
}

const struct process_access live_process_access = {
	.open_file = open_live_file,
	.read_snapshot = snapshot_read,
	.read_memory = process_memory_read,
};
