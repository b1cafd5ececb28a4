/* The malloc family. An allocation that is not sampled is a subtraction and a tail call. */
#include "allocator.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>

#include "block_set.h"
#include "sampler.h"

#define SLOW_PATH __attribute__((noinline, cold))

constexpr size_t BOOTSTRAP_SIZE = 16 << 10;

SLOW_PATH static void free_unresolved(void *block);

static struct {
	typeof(malloc) *malloc;
	typeof(free) *free;
	typeof(calloc) *calloc;
	typeof(realloc) *realloc;
	typeof(memalign) *memalign;
	typeof(aligned_alloc) *aligned_alloc;
	typeof(posix_memalign) *posix_memalign;
	typeof(valloc) *valloc;
	typeof(pvalloc) *pvalloc;
} next = {.free = free_unresolved};

static uintptr_t allocator_start, allocator_end;
static atomic_bool is_resolved;
static thread_local bool is_resolving;

/* Serves the allocations of dlsym() itself. It is never reused, so it is zero. */
static alignas(max_align_t) char bootstrap_memory[BOOTSTRAP_SIZE];
static atomic_size_t bootstrap_size;

static int find_allocator_segment(struct dl_phdr_info *file, size_t size, void *code)
{
	for (size_t i = 0; i < file->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &file->dlpi_phdr[i];
		uintptr_t start = file->dlpi_addr + segment->p_vaddr;

		if (segment->p_type == PT_LOAD && (uintptr_t)code - start < segment->p_memsz) {
			allocator_start = start;
			allocator_end = start + segment->p_memsz;
			return 1;
		}
	}
	return 0;
}

#define RESOLVE(name) (next.name = dlsym(RTLD_NEXT, #name))

/* Threads that race here store the same values. */
bool allocator_resolve(void)
{
	if (likely(is_resolved) || is_resolving)
		return is_resolved;

	int saved_errno = errno;

	is_resolving = true;
	RESOLVE(malloc);
	RESOLVE(free);
	RESOLVE(calloc);
	RESOLVE(realloc);
	RESOLVE(memalign);
	RESOLVE(aligned_alloc);
	RESOLVE(posix_memalign);
	RESOLVE(valloc);
	if (!RESOLVE(pvalloc))
		dlerror();
	dl_iterate_phdr(find_allocator_segment, next.malloc);
	is_resolved = true;
	is_resolving = false;
	sampler_init();
	errno = saved_errno;
	return true;
}

bool allocator_contains(const void *code)
{
	return (uintptr_t)code >= allocator_start && (uintptr_t)code < allocator_end;
}

static bool is_bootstrap_block(const void *block)
{
	return (uintptr_t)block - (uintptr_t)bootstrap_memory < BOOTSTRAP_SIZE;
}

/* The block stays in the set, so that free() and realloc() take their slow paths for it. */
static void *allocate_bootstrap_block(size_t size)
{
	if (size > BOOTSTRAP_SIZE)
		return nullptr;

	size_t padded_size = (size / sizeof(max_align_t) + 1) * sizeof(max_align_t);
	size_t offset = atomic_fetch_add(&bootstrap_size, padded_size);

	if (offset + padded_size > BOOTSTRAP_SIZE ||
	    !block_set_add((uintptr_t)bootstrap_memory + offset))
		return nullptr;
	return bootstrap_memory + offset;
}

static void free_unresolved(void *block)
{
	if (block && allocator_resolve())
		next.free(block);
}

/* Call it if sampler_try_skip() returned false. Returns `block`. */
static void *sample_block(void *block, size_t size)
{
	uint64_t weight = sampler_get_weight(size);

	/* The address is still a member if the allocator's own interface freed its last block. */
	if (weight && block &&
	    (block_set_remove((uintptr_t)block), block_set_add((uintptr_t)block)))
		sampler_report_allocation((uintptr_t)block, size, weight);
	return block;
}

/* Must precede the allocator's free(), after which another thread can sample the same address. */
static void report_if_sampled(void *block)
{
	if (block_set_remove((uintptr_t)block))
		sampler_report_free((uintptr_t)block);
}

SLOW_PATH static void *malloc_slowly(size_t size)
{
	return allocator_resolve() ? sample_block(next.malloc(size), size) :
				     allocate_bootstrap_block(size);
}

EXPORTED void *malloc(size_t size)
{
	return sampler_try_skip(size) ? next.malloc(size) : malloc_slowly(size);
}

SLOW_PATH static void free_slowly(void *block)
{
	if (is_bootstrap_block(block))
		return;
	report_if_sampled(block);
	next.free(block);
}

EXPORTED void free(void *block)
{
	if (likely(!block_set_may_contain(block)))
		next.free(block);
	else
		free_slowly(block);
}

static size_t multiply_saturating(size_t count, size_t size)
{
	size_t product;

	return ckd_mul(&product, count, size) ? SIZE_MAX : product;
}

EXPORTED void *calloc(size_t count, size_t size)
{
	size_t total_size = multiply_saturating(count, size);

	if (sampler_try_skip(total_size))
		return next.calloc(count, size);
	return allocator_resolve() ? sample_block(next.calloc(count, size), total_size) :
				     allocate_bootstrap_block(total_size);
}

static void *move_bootstrap_block(const char *block, size_t size)
{
	void *moved = malloc(size);
	size_t available_size = block ? bootstrap_memory + BOOTSTRAP_SIZE - block : 0;

	if (moved && block)
		memmove(moved, block, size < available_size ? size : available_size);
	return moved;
}

/* It counts as a free and an allocation, so a block that fails to grow is no longer tracked. */
EXPORTED void *realloc(void *block, size_t size)
{
	if (!likely(!block_set_may_contain(block))) {
		if (is_bootstrap_block(block))
			return move_bootstrap_block(block, size);
		report_if_sampled(block);
	}
	if (sampler_try_skip(size))
		return next.realloc(block, size);
	return allocator_resolve() ? sample_block(next.realloc(block, size), size) :
				     move_bootstrap_block(nullptr, size);
}

EXPORTED void *reallocarray(void *block, size_t count, size_t size)
{
	size_t total_size;

	if (!ckd_mul(&total_size, count, size))
		return realloc(block, total_size);
	errno = ENOMEM;
	return nullptr;
}

#define DEFINE_ALIGNED_ALLOCATION(name, parameters, ...)                                           \
	EXPORTED void *name parameters                                                             \
	{                                                                                          \
		if (sampler_try_skip(size))                                                        \
			return next.name(__VA_ARGS__);                                             \
		return allocator_resolve() ? sample_block(next.name(__VA_ARGS__), size) : nullptr; \
	}

DEFINE_ALIGNED_ALLOCATION(memalign, (size_t alignment, size_t size), alignment, size)
DEFINE_ALIGNED_ALLOCATION(aligned_alloc, (size_t alignment, size_t size), alignment, size)
DEFINE_ALIGNED_ALLOCATION(valloc, (size_t size), size)
DEFINE_ALIGNED_ALLOCATION(pvalloc, (size_t size), size)

EXPORTED int posix_memalign(void **out, size_t alignment, size_t size)
{
	if (sampler_try_skip(size))
		return next.posix_memalign(out, alignment, size);

	int code = allocator_resolve() ? next.posix_memalign(out, alignment, size) : ENOMEM;

	sample_block(code ? nullptr : *out, size);
	return code;
}

EXPORTED void free_sized(void *block, size_t size);
EXPORTED void free_aligned_sized(void *block, size_t alignment, size_t size);

void free_sized(void *block, size_t size)
{
	free(block);
}

void free_aligned_sized(void *block, size_t alignment, size_t size)
{
	free(block);
}
