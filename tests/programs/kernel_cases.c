/* kernel_cases CASE: spends a fifth of a second where kernels and architectures differ. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Not static, so that the compiler makes no copies under other names. */
#define FUNCTION __attribute__((noinline))
#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

enum { PAGE = 4096, PAGES = 16, FAULT_ROUNDS = 100 };

static volatile sig_atomic_t done;

static void finish(int signal)
{
	done = 1;
}

static void start_timer(void)
{
	signal(SIGPROF, finish);
	setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = 200000}, NULL);
}

FUNCTION void leaf(void)
{
	USE(0);
}

FUNCTION void with_frame(void)
{
	char local[64];

	USE(local);
	leaf();
}

FUNCTION void with_sized_frame(int size)
{
	USE(__builtin_alloca(size));
	with_frame();
}

/* Nearly every instruction is in a prologue or an epilogue. */
FUNCTION void short_calls(void)
{
	while (!done)
		with_sized_frame(32 + done);
}

FUNCTION void touch(char *memory)
{
	for (size_t page = 0; page < PAGES; page++)
		memory[page * PAGE] = 1;
}

FUNCTION void map_and_touch(void)
{
	const size_t size = (size_t)PAGES * PAGE;
	char *memory = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	touch(memory);
	munmap(memory, size);
}

FUNCTION void system_calls(void)
{
	while (!done)
		map_and_touch();
}

FUNCTION void page_faults(void)
{
	for (int round = 0; round < FAULT_ROUNDS; round++)
		map_and_touch();
	done = 1;
}

FUNCTION void handler(int signal)
{
	leaf();
}

/* Samples land in the kernel's setup and removal of signal frames, and in the trampoline. */
FUNCTION void signals(void)
{
	signal(SIGUSR1, handler);
	while (!done)
		raise(SIGUSR1);
}

/* The child never touches the pages of its callers' frames. */
FUNCTION void fork_under_wide_frame(void)
{
	char local[8 * PAGE];

	USE(memset(local, 1, sizeof(local)));
	if (!fork()) {
		start_timer();
		short_calls();
		_exit(0);
	}
	wait(NULL);
}

FUNCTION void forked(void)
{
	char local[8 * PAGE];

	USE(memset(local, 1, sizeof(local)));
	fork_under_wide_frame();
	done = 1;
}

FUNCTION void *never_wake(void *unused)
{
	pause();
	return NULL;
}

static long get_time_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Prints the elapsed time of the sleeps in microseconds, which a busy host increases. */
FUNCTION void naps(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, never_wake, NULL);

	long start = get_time_us();

	for (int i = 0; i < 10; i++)
		nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
	printf("%ld\n", get_time_us() - start);
	done = 1;
}

FUNCTION void hang(void)
{
	never_wake(NULL);
}

#define CASE(name)                       \
	if (strcmp(argv[1], #name) == 0) \
	name()

int main(int argc, char **argv)
{
	start_timer();
	CASE(short_calls);
	CASE(system_calls);
	CASE(page_faults);
	CASE(signals);
	CASE(forked);
	CASE(naps);
	CASE(hang);
	return !done;
}
