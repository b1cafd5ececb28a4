/*
 * Spins on the clock above argv[1] KB of live stack for argv[2] seconds, and prints the median gap
 * in microseconds: the cost of one interrupt to the program.
 */
#include <alloca.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/vector.h"

enum { SHORTEST_GAP_NS = 1500, MAX_GAPS = 1 << 18 };

static int compare_gaps(const void *left, const void *right)
{
	return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

int main(int argc, char **argv)
{
	static uint32_t gaps[MAX_GAPS];
	size_t count = 0;

	if (argc != 3)
		return 2;

	size_t size = strtoul(argv[1], nullptr, 10) * 1024;
	char *stack = memset(alloca(size + 1), 1, size);
	uint64_t last = clock_read(CLOCK_MONOTONIC);
	uint64_t end = last + (uint64_t)(strtod(argv[2], nullptr) * NS_PER_SECOND);

	while (last < end && count < MAX_GAPS) {
		uint64_t now = clock_read(CLOCK_MONOTONIC);

		if (now - last > SHORTEST_GAP_NS)
			gaps[count++] = now - last;
		last = now;
	}
	__asm__ volatile("" : : "r"(stack) : "memory");
	qsort(gaps, count, sizeof(*gaps), compare_gaps);
	uint32_t median = gaps[count / 2];

	printf("%.2f\n", median / 1000.0);
	return 0;
}
