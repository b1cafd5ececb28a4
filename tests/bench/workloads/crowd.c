/* crowd THREADS: they are all alive at once, share two seconds of work, and sleep in between. */
#include <pthread.h>

#include "../../programs/burn.h"

enum { WORK_MS = 2000, TURNS = 4, SLEEP_US = 200000, STACK_SIZE = 1 << 16 };

static int count;
static pthread_barrier_t all_started;

static void *work(void *unused)
{
	pthread_barrier_wait(&all_started);
	for (int turn = 0; turn < TURNS; turn++) {
		burn((double)WORK_MS / TURNS / count);
		usleep(SLEEP_US);
	}
	return nullptr;
}

int main(int argc, char **argv)
{
	pthread_attr_t small_stack;
	pthread_t thread;

	CHECK(argc == 2 && (count = (int)strtol(argv[1], nullptr, 10)) > 0);
	pthread_barrier_init(&all_started, nullptr, count);
	pthread_attr_init(&small_stack);
	pthread_attr_setstacksize(&small_stack, STACK_SIZE);
	for (int i = 0; i < count; i++)
		CHECK(!pthread_create(&thread, &small_stack, work, nullptr));
	pthread_exit(nullptr);
}
