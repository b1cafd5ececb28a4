/*
 * Calls functions that leave in various ways, and prints one line for each call: the function, then
 * the nanoseconds that it measured inside itself, and those that its caller measured. The true
 * duration lies between the two. Compiles as C and as C++, where `leave` throws.
 */
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <unspool/annotate.h>

#define NOT_INLINED __attribute__((noipa))

enum { CALL_COUNT = 100 };

static long inner_ns;

static long read_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

NOT_INLINED static void spin(long microseconds)
{
	long start_ns = read_clock();

	while ((inner_ns = read_clock() - start_ns) < microseconds * 1000)
		continue;
}

#define MEASURE(name, call)                                                      \
	do {                                                                     \
		volatile long start_ns = read_clock();                           \
		call;                                                            \
		printf("%s %ld %ld\n", name, inner_ns, read_clock() - start_ns); \
	} while (0)

NOT_INLINED void plain(int index)
{
	spin(100 + 5 * index);
	__asm__ volatile("");
}

NOT_INLINED void tail_call(int index)
{
	spin(100 + index);
}

NOT_INLINED void recursive(int depth)
{
	long start_ns = read_clock();

	spin(20);
	if (depth)
		MEASURE("recursive", recursive(depth - 1));
	inner_ns = read_clock() - start_ns;
}

#ifdef __cplusplus
#define LEAVE() throw 1
#define CATCH(call)   \
	try           \
	{             \
		call; \
	}             \
	catch(int)    \
	{             \
	}
#else
static jmp_buf recovery_point;
#define LEAVE() longjmp(recovery_point, 1)
#define CATCH(call)                  \
	if (!setjmp(recovery_point)) \
	call
#endif

NOT_INLINED void leave(int index)
{
	spin(100 + index);
	if (index % 4 == 0)
		LEAVE();
}

NOT_INLINED static void call_each(int index)
{
	MEASURE("plain", plain(index));
	MEASURE("tail_call", tail_call(index));
	MEASURE("leave", CATCH(leave(index)));
	MEASURE("span:my span", UNSPOOL_SPAN_BEGIN("my span"); spin(50);
		UNSPOOL_SPAN_END("my span"));
}

/* Calls through a pointer until the file "stop" exists. */
static void call_indirectly(void)
{
	void (*volatile function)(int) = tail_call;

	while (access("stop", F_OK))
		MEASURE("tail_call", function(400));
}

static pthread_mutex_t cache_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t lock_is_held;

NOT_INLINED static void *rebuild_cache(void *unused)
{
	pthread_mutex_lock(&cache_mutex);
	pthread_barrier_wait(&lock_is_held);
	/* glibc sets the lock's first word to 2 when a thread is about to wait for it. */
	while (__atomic_load_n((int *)&cache_mutex, __ATOMIC_RELAXED) != 2)
		continue;
	usleep(50000);
	pthread_mutex_unlock(&cache_mutex);
	return unused;
}

NOT_INLINED static void look_up_cache(void)
{
	pthread_mutex_lock(&cache_mutex);
	pthread_mutex_unlock(&cache_mutex);
	__asm__ volatile("");
}

NOT_INLINED void handle_request(void)
{
	look_up_cache();
	spin(20);
	__asm__ volatile("");
}

/* One request in 200 waits 50 ms for a mutex. */
static void serve_requests(void)
{
	pthread_barrier_init(&lock_is_held, NULL, 2);
	for (int i = 1; i <= 600; i++) {
		pthread_t thread;

		if (i % 200 == 0) {
			pthread_create(&thread, NULL, rebuild_cache, NULL);
			pthread_barrier_wait(&lock_is_held);
		}
		handle_request();
		if (i % 200 == 0)
			pthread_join(thread, NULL);
	}
}

int main(int count, char **arguments)
{
	if (strcmp(arguments[1], "requests") == 0) {
		serve_requests();
	} else if (strcmp(arguments[1], "indirect") == 0) {
		call_indirectly();
	} else {
		for (int i = 0; i < CALL_COUNT; i++)
			call_each(i);
		MEASURE("recursive", recursive(CALL_COUNT - 1));
	}
	return 0;
}
