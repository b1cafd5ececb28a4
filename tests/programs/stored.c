/* What the stored traces hold: phases, an activity, an inlined call, a second thread and waits. */
#include <pthread.h>
#include <unspool/annotate.h>

#include "burn.h"

static volatile unsigned sink;

static inline __attribute__((always_inline)) void churn(void)
{
	for (unsigned i = 0; i < 100000; i++)
		sink += i;
}

static KEPT void spin(double milliseconds)
{
	for (double end = thread_ms() + milliseconds; thread_ms() < end;)
		churn();
}

static KEPT void load(void)
{
	spin(20);
}

static KEPT void compact(void)
{
	unspool_begin(UNSPOOL_ACTIVITY("compaction"));
	spin(40);
	unspool_end(UNSPOOL_ACTIVITY("compaction"));
}

static KEPT void *nap(void *unused)
{
	pthread_setname_np(pthread_self(), "napper");
	usleep(100000);
	return NULL;
}

int main(void)
{
	pthread_t napper;

	unspool_set_phase(UNSPOOL_PHASE_STARTUP);
	load();
	unspool_set_phase(UNSPOOL_PHASE_RUNNING);
	compact();
	return pthread_create(&napper, NULL, nap, NULL) || pthread_join(napper, NULL);
}
