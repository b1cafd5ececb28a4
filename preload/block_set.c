/* An address is stored in its bucket of the first level that has a free slot there. */
#include "block_set.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LEVEL_COUNT = 9, FIRST_LEVEL_BITS = 8, BITS_PER_LEVEL = 2, BUCKET_SIZE = 8 };

typedef _Atomic uintptr_t bucket[BUCKET_SIZE];

_Atomic uint8_t block_filter[1 << 16];
static alignas(64) bucket first_level[1 << FIRST_LEVEL_BITS];
static bucket *_Atomic levels[LEVEL_COUNT] = {first_level};
static atomic_size_t member_count;

static unsigned get_level_bits(unsigned level)
{
	return FIRST_LEVEL_BITS + level * BITS_PER_LEVEL;
}

static bool create_level(unsigned level)
{
	int saved_errno = errno;
	size_t size = sizeof(bucket) << get_level_bits(level);
	bucket *expected = nullptr;
	bucket *buckets = (bucket *)syscall(SYS_mmap, nullptr, size, PROT_READ | PROT_WRITE,
					    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (buckets != MAP_FAILED &&
	    !atomic_compare_exchange_strong(&levels[level], &expected, buckets))
		syscall(SYS_munmap, buckets, size);
	errno = saved_errno;
	return levels[level];
}

static bool replace_slot(unsigned level, uintptr_t address, uintptr_t old, uintptr_t new)
{
	_Atomic uintptr_t *slots =
		levels[level][address * 0x9e3779b97f4a7c15 >> (64 - get_level_bits(level))];

	for (size_t i = 0; i < BUCKET_SIZE; i++) {
		uintptr_t expected = old;

		if (slots[i] == old && atomic_compare_exchange_strong(&slots[i], &expected, new))
			return true;
	}
	return false;
}

static void adjust_counts(uintptr_t address, int change)
{
	_Atomic uint8_t *count = block_set_get_filter_count(address);
	uint8_t old = *count;

	while (old < UINT8_MAX && !atomic_compare_exchange_weak(count, &old, old + change))
		continue;
	member_count += change;
}

bool block_set_add(uintptr_t address)
{
	for (unsigned level = 0; level < LEVEL_COUNT && (levels[level] || create_level(level));
	     level++) {
		if (replace_slot(level, address, 0, address)) {
			adjust_counts(address, 1);
			return true;
		}
	}
	return false;
}

bool block_set_remove(uintptr_t address)
{
	for (unsigned level = 0; address && level < LEVEL_COUNT && levels[level]; level++) {
		if (replace_slot(level, address, address, 0)) {
			adjust_counts(address, -1);
			return true;
		}
	}
	return false;
}

size_t block_set_get_count(void)
{
	return member_count;
}
