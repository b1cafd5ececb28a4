/* daemon_load [PERCENT]: keeps that share of a CPU busy until killed. Without it, ends at once. */
#include "burn.h"

enum { US_PER_PERCENT = 37 };

static inline __attribute__((always_inline)) void inlined_count(void)
{
	for (volatile int i = 0; i < 10000; i++)
		;
}

static KEPT void steady_work(long us)
{
	for (double end = thread_ms() + (double)us / 1000; thread_ms() < end;)
		inlined_count();
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		steady_work(50);
		return 0;
	}
	for (long percent = strtol(argv[1], NULL, 10);;) {
		steady_work(percent * US_PER_PERCENT);
		usleep((100 - percent) * US_PER_PERCENT);
	}
}
