#include "sampler.h"

#include <stdlib.h>
#include <time.h>

#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

#include "abi/heap_interval.h"
#include "block_set.h"

/* While no profiler is attached, a thread checks for one after this many bytes. */
constexpr uint64_t IDLE_CHECK_SIZE = 64 << 10;

/* The kernel increments a semaphore while its probe is attached. */
#define SEMAPHORE(name) volatile unsigned short name##_semaphore __attribute__((section(".probes")))
SEMAPHORE(otel_memory_alloc);
SEMAPHORE(otel_memory_free);
SEMAPHORE(unspool_memory_shrink);

thread_local uint64_t bytes_until_sample;
/* The mean from which bytes_until_sample was drawn; 0 if it was not drawn. */
static thread_local uint64_t current_mean;
static thread_local uint64_t random_state;

static bool is_enabled;
static uint64_t fixed_interval;
static struct heap_interval adaptive_interval;

/* Null in a program that uses another C library, whose allocation functions call one another. */
extern const char *gnu_get_libc_version(void) __attribute__((weak));

static uint64_t read_clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

/* SplitMix64. The clock makes threads, and the children of one parent, independent. */
static uint32_t generate_random(void)
{
	uint64_t value = random_state += 0x9e3779b97f4a7c15 + read_clock_ns();

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	return (value ^ value >> 27) * 0x94d049bb133111eb >> 32;
}

static void draw_gap(void)
{
	current_mean = fixed_interval ?:
			       heap_interval_get_bytes(&adaptive_interval, block_set_get_count());
	bytes_until_sample = heap_interval_draw_gap(current_mean, generate_random());
}

void sampler_init(void)
{
	/* Not strtoull(), whose symbol in newer glibc versions is missing from musl. */
	for (const char *digit = getenv(HEAP_INTERVAL_VARIABLE);
	     digit && *digit >= '0' && *digit <= '9'; digit++) {
		fixed_interval = fixed_interval * 10 + (*digit - '0');
		if (fixed_interval > MAX_FIXED_HEAP_INTERVAL)
			fixed_interval = MAX_FIXED_HEAP_INTERVAL;
	}
	is_enabled = gnu_get_libc_version;
}

uint64_t sampler_get_weight(size_t size)
{
	if (!is_enabled)
		return 0;
	if (!otel_memory_alloc_semaphore) {
		current_mean = 0;
		bytes_until_sample = IDLE_CHECK_SIZE;
		return 0;
	}
	if (!current_mean) {
		draw_gap();
		if (sampler_try_skip(size))
			return 0;
	}

	uint64_t weight = heap_interval_get_weight(current_mean, size);

	if (!fixed_interval)
		heap_interval_add_sample(&adaptive_interval, read_clock_ns());
	draw_gap();
	return weight;
}

void sampler_report_allocation(uintptr_t address, uint64_t size, uint64_t weight)
{
	STAP_PROBE3(otel_memory, alloc, address, size, weight);
}

void sampler_report_free(uintptr_t address)
{
	STAP_PROBE1(otel_memory, free, address);
}

void sampler_report_shrink(uintptr_t address, uint64_t remaining_size)
{
	STAP_PROBE2(unspool_memory, shrink, address, remaining_size);
}
