/* Reads another process's memory. A read can block on a file system, so it is for I/O workers. */
#pragma once

#include <stdint.h>
#include <sys/uio.h>

/* Returns false unless all `size` bytes were read. */
static inline bool process_memory_read(uint32_t tid, uint64_t address, void *out, size_t size)
{
	struct iovec local = {out, size};
	struct iovec remote = {(void *)address, size};

	return process_vm_readv((pid_t)tid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}
