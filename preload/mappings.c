/*
 * Anonymous, writable mappings that the program makes itself. Those of the allocator hold blocks
 * that are already counted. A mapping can be unmapped in parts, so its remaining ranges are listed.
 */
#include <dlfcn.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "allocator.h"
#include "sampler.h"

/* The kernel's default limit on the mappings of a process. */
constexpr size_t MAX_RANGES = 65530;

struct range {
	uintptr_t start;
	uintptr_t end;
	uintptr_t block; /* identifies the mapping in the probes */
};

static struct range ranges[MAX_RANGES];
static atomic_size_t range_count;
static unsigned serial_number;
/* 0 while unlocked. After fork(), the child takes over a lock that its parent held. */
static _Atomic pid_t locking_pid;
static thread_local volatile bool is_locking;

/* Until the constructor has run, calls go to the kernel: an allocator maps memory as it starts. */
static typeof(mmap) *next_mmap;
static typeof(munmap) *next_munmap;
static typeof(mremap) *next_mremap;

__attribute__((constructor)) static void resolve_mapping_functions(void)
{
	allocator_resolve();
	next_mmap = dlsym(RTLD_NEXT, "mmap");
	next_munmap = dlsym(RTLD_NEXT, "munmap");
	next_mremap = dlsym(RTLD_NEXT, "mremap");
}

/* Returns false in a signal handler that interrupted this thread's own critical section. */
static bool acquire_lock(void)
{
	if (is_locking)
		return false;
	is_locking = true;
	for (pid_t pid = getpid(); atomic_exchange(&locking_pid, pid) == pid;)
		sched_yield();
	return true;
}

static void release_lock(void)
{
	locking_pid = 0;
	is_locking = false;
}

static size_t round_to_pages(size_t size)
{
	return (size + getpagesize() - 1) & -(size_t)getpagesize();
}

static void report_remaining_size(uintptr_t block)
{
	uint64_t size = 0;

	for (size_t i = 0; i < range_count; i++)
		size += ranges[i].block == block ? ranges[i].end - ranges[i].start : 0;
	if (size)
		sampler_report_shrink(block, size);
	else
		sampler_report_free(block);
}

/* Must precede the system call, after which another thread can map the same addresses. */
static void remove_ranges(const void *address, size_t size)
{
	uintptr_t start = (uintptr_t)address;
	uintptr_t end = start + round_to_pages(size);

	if (!range_count || start % getpagesize() || end <= start || !acquire_lock())
		return;
	for (size_t i = range_count; i--;) {
		struct range old = ranges[i];

		if (old.end <= start || old.start >= end)
			continue;
		ranges[i] = ranges[--range_count];
		if (old.start < start)
			ranges[range_count++] = (struct range){old.start, start, old.block};
		if (old.end > end && range_count < MAX_RANGES)
			ranges[range_count++] = (struct range){end, old.end, old.block};
		report_remaining_size(old.block);
	}
	release_lock();
}

static void count_mapping(const void *address, size_t size)
{
	size = round_to_pages(size);

	uint64_t weight = sampler_try_skip(size) ? 0 : sampler_get_weight(size);

	if (!weight || !acquire_lock())
		return;

	/* The first page can be unmapped and reused while the rest remains, so the key is odd. */
	uintptr_t start = (uintptr_t)address;
	uintptr_t block = start + (serial_number++ * 2 + 1) % getpagesize();
	bool has_capacity = range_count < MAX_RANGES;

	if (has_capacity)
		ranges[range_count++] = (struct range){start, start + size, block};
	release_lock();
	if (has_capacity)
		sampler_report_allocation(block, size, weight);
}

/* Whether the page at `address` is anonymous and writable, as far as the sampled ranges show. */
static bool is_in_sampled_range(const void *address)
{
	bool is_found = false;

	if (!range_count || !acquire_lock())
		return false;
	for (size_t i = 0; i < range_count; i++)
		is_found |= (uintptr_t)address - ranges[i].start < ranges[i].end - ranges[i].start;
	release_lock();
	return is_found;
}

EXPORTED void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	if (flags & MAP_FIXED)
		remove_ranges(address, size);

	void *mapped = next_mmap ? next_mmap(address, size, protection, flags, fd, offset) :
				   (void *)syscall(SYS_mmap, address, size, (long)protection,
						   (long)flags, (long)fd, offset);

	/* MAP_NORESERVE and PROT_NONE reserve addresses, not memory. */
	if (mapped != MAP_FAILED && protection & PROT_WRITE &&
	    (flags & (MAP_ANONYMOUS | MAP_NORESERVE)) == MAP_ANONYMOUS &&
	    !allocator_contains(__builtin_return_address(0)))
		count_mapping(mapped, size);
	return mapped;
}

EXPORTED typeof(mmap64) mmap64 __attribute__((alias("mmap")));

EXPORTED int munmap(void *address, size_t size)
{
	remove_ranges(address, size);
	return next_munmap ? next_munmap(address, size) : (int)syscall(SYS_munmap, address, size);
}

/* Only a sampled mapping is known to be anonymous, so only such a one counts at its new size. */
EXPORTED void *mremap(void *address, size_t old_size, size_t size, int flags, ...)
{
	va_list arguments;

	va_start(arguments);

	void *new_address =
		flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(arguments, void *) : nullptr;
	bool was_sampled = is_in_sampled_range(address);

	va_end(arguments);
	remove_ranges(address, old_size);
	if (flags & MREMAP_FIXED)
		remove_ranges(new_address, size);

	void *mapped = next_mremap ? next_mremap(address, old_size, size, flags, new_address) :
				     (void *)syscall(SYS_mremap, address, old_size, size,
						     (long)flags, new_address);

	if (was_sampled)
		count_mapping(mapped == MAP_FAILED ? address : mapped,
			      mapped == MAP_FAILED ? old_size : size);
	return mapped;
}
