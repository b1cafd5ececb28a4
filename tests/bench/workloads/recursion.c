/* recursion DEPTH: for each input byte, works below DEPTH calls, and prints the iteration count. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static volatile unsigned sum;

[[gnu::noinline]] static void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	for (unsigned i = 0; i < (depth ? 1 : 100000); i++)
		sum = (sum + i * i) % 1009;
}

int main(int argc, char **argv)
{
	while (getchar() != EOF) {
		int iteration_count = 0;

		for (clock_t end = clock() + CLOCKS_PER_SEC / 2; clock() < end; iteration_count++)
			descend(atoi(argv[1]));
		printf("%d\n", iteration_count);
		fflush(stdout);
	}
}
