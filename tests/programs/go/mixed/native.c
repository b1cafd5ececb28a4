#pragma GCC optimize("no-optimize-sibling-calls")

#include <pthread.h>
#include <stdlib.h>

void goCallback(int depth);

enum { COUNT = 20000 };

#ifdef WITH_TLS
__thread char moves_the_slot_of_g[4000] = {1};
#endif

static int compare(const void *left, const void *right)
{
	return *(const int *)left - *(const int *)right;
}

void c_leaf(void)
{
	static int numbers[COUNT];

	/* Sorting costs the same in any order, so nearly all the time is spent in qsort. */
	numbers[0] = COUNT;
	qsort(numbers, COUNT, sizeof(*numbers), compare);
}

/* Its frame is found through the frame pointer, which Go overwrites. */
__attribute__((noinline)) void c_calls_back(int depth)
{
	volatile char buffer[abs(depth) + 1];

	buffer[0] = 0;
	goCallback(depth + buffer[0]);
}

static void *c_thread(void *depth)
{
	c_calls_back(*(int *)depth);
	return NULL;
}

/* With a negative depth, the callback returns at once. */
void c_starts_thread(int depth)
{
	pthread_t thread;

	pthread_create(&thread, NULL, c_thread, &depth);
	pthread_join(thread, NULL);
}
