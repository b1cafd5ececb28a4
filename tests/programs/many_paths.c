/* Two threads contend for a mutex from 50,000 call paths, and now and then hold it for long. */
#include <pthread.h>
#include <sys/prctl.h>

#include "burn.h"

enum { PATHS = 50000, DEPTH = 16, LONG_EVERY = 10000, LONG_US = 100000 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static KEPT void hold_for_long(void)
{
	usleep(LONG_US);
}

static void descend(unsigned path, int depth);

static KEPT void left(unsigned path, int depth)
{
	descend(path, depth - 1);
}

static KEPT void right(unsigned path, int depth)
{
	descend(path & ~(1U << 31), depth - 1);
}

static KEPT void descend(unsigned path, int depth)
{
	if (depth) {
		(path >> (depth - 1) & 1 ? left : right)(path, depth);
		return;
	}
	pthread_mutex_lock(&mutex);
	if (path % LONG_EVERY)
		usleep(10);
	else
		hold_for_long();
	pthread_mutex_unlock(&mutex);
}

static void *contend(void *first)
{
	for (unsigned path = (size_t)first; path < PATHS; path += 2)
		descend(path, DEPTH);
	return NULL;
}

int main(void)
{
	pthread_t other;

	prctl(PR_SET_TIMERSLACK, 1);
	CHECK(!pthread_create(&other, NULL, contend, (void *)1));
	contend(NULL);
	return pthread_join(other, NULL);
}
