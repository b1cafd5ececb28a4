/* Prints what one change of activity or phase costs, in nanoseconds. */
#include <stdio.h>

#include "base/clock.h"
#include "unspool/annotate.h"

enum { ROUNDS = 20000000 };

int main(void)
{
	uint64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID);

	for (int i = 0; i < ROUNDS; i++) {
		unspool_begin(UNSPOOL_ACTIVITY("work"));
		unspool_end(UNSPOOL_ACTIVITY("work"));
	}
	printf("%.1f\n", (double)(clock_read(CLOCK_THREAD_CPUTIME_ID) - start) / ROUNDS / 2);
	return 0;
}
