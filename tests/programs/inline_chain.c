/* Spins in a function that is inlined two deep, for the milliseconds of CPU time given. */
#include <stdlib.h>
#include <time.h>

static volatile unsigned sink;

static inline __attribute__((always_inline)) void inner(unsigned value)
{
	sink = (sink + 1000003) / (value | 1) + 7; /* hot */
}

static inline __attribute__((always_inline)) void middle(unsigned value)
{
	inner(value); /* hot */
}

#ifdef WITH_DEAD_CODE
/* The linker drops it, and leaves its lines at addresses from 0 up, over those of live code. */
#define TEN(text) text text text text text text text text text text
void dead(void);
void dead(void)
{
	TEN(TEN(middle(sink); middle(sink); middle(sink);))
}
#endif

void work(void);
__attribute__((noinline)) void work(void)
{
	for (unsigned i = 0; i < 1000000; i++)
		middle(i); /* hot */
}

int main(int argc, char **argv)
{
	long milliseconds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;

	while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000))
		work();
	return 0;
}
