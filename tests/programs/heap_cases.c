/* Programs with known heap totals. Each function whose name starts with site_ allocates. */
#include <assert.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define SITE __attribute__((noipa)) static void
#define MIB ((size_t)1 << 20)

enum { BLOCK_COUNT = 16384, THREAD_COUNT = 4 };

static void *volatile blocks[BLOCK_COUNT];
static void *volatile escaped;

static void free_blocks(void)
{
	for (int i = 0; i < BLOCK_COUNT; i++)
		free(__atomic_exchange_n(&blocks[i], nullptr, __ATOMIC_RELAXED));
}

static void *map_anonymous(void *address, size_t size, int protection)
{
	void *mapped = mmap(address, size, protection,
			    MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);

	assert(mapped != MAP_FAILED);
	return mapped;
}

/* 64 MiB, all freed later. It touches the memory that site_leak() then reuses. */
SITE site_temporary(void)
{
	for (int i = 0; i < BLOCK_COUNT; i++)
		blocks[i] = memset(malloc(4096), 1, 4096);
}

SITE site_leak(void) /* 16 MiB */
{
	for (int i = 0; i < BLOCK_COUNT; i++)
		escaped = malloc(1024);
}

SITE site_calloc(void) /* 8 MiB */
{
	for (int i = 0; i < 128; i++)
		escaped = calloc(256, 256);
}

SITE site_aligned(void) /* 3 MiB */
{
	void *block;

	escaped = aligned_alloc(4096, MIB);
	escaped = memalign(64, MIB);
	assert(posix_memalign(&block, 256, MIB) == 0);
	escaped = block;
}

SITE site_realloc(void) /* 10 MiB, of which 4 remain */
{
	escaped = nullptr;
	for (size_t size = MIB; size <= 4 * MIB; size += MIB) {
		void *block = escaped;

		escaped = realloc(block, size);
	}
}

SITE site_mmap(void) /* 8 MiB, of which 5 remain */
{
	char *start = map_anonymous(nullptr, 8 * MIB, PROT_READ | PROT_WRITE);

	munmap(start, MIB);
	munmap(start + 3 * MIB, MIB);
	map_anonymous(start + 5 * MIB, MIB, PROT_NONE);
}

static void allocate_known_totals(void)
{
#ifdef __GLIBC__
	mallopt(M_TRIM_THRESHOLD, INT32_MAX);
#endif
	site_temporary();
	free_blocks();
	site_leak();
	site_calloc();
	site_aligned();
	site_realloc();
	site_mmap();
}

static void pause_until_input(void)
{
	printf("%d\n", getpid());
	fflush(stdout);
	getchar();
}

SITE site_before_exec(void)
{
	escaped = malloc(8 * MIB);
}

SITE site_child(void)
{
	escaped = malloc(2 * MIB);
}

static void *site_thread(void *argument)
{
	for (int i = 0; i < 20000; i++) {
		void *volatile block = malloc(i % 512 + 1);

		if (i % 64 == 0)
			munmap(map_anonymous(nullptr, 8192, PROT_READ | PROT_WRITE), 8192);
		/* Another thread frees it. */
		free(__atomic_exchange_n(&blocks[i % BLOCK_COUNT], block, __ATOMIC_ACQ_REL));
	}
	return nullptr;
}

static void map_in_handler(int number)
{
	munmap(map_anonymous(nullptr, MIB, PROT_READ | PROT_WRITE), MIB);
}

/* Only site_child() leaves memory in use: 2 MiB in each of 3 children. */
static void run_concurrently(void)
{
	pthread_t threads[THREAD_COUNT];
	int status;

	sigaction(SIGPROF,
		  &(struct sigaction){.sa_handler = map_in_handler, .sa_flags = SA_RESTART},
		  nullptr);
	setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, nullptr);
	for (int i = 0; i < THREAD_COUNT; i++)
		pthread_create(&threads[i], nullptr, site_thread, nullptr);
	for (int i = 0; i < 3; i++) {
		if (!fork()) {
			site_before_exec();
			map_in_handler(0);
			execl("/proc/self/exe", "heap_cases", "child", nullptr);
			_exit(1);
		}
		assert(wait(&status) > 0 && status == 0);
	}
	for (int i = 0; i < THREAD_COUNT; i++)
		pthread_join(threads[i], nullptr);
	free_blocks();
}

static void check_results(void)
{
	volatile size_t huge = SIZE_MAX;
	void *block = malloc(MIB);
	void *aligned = &aligned;

	errno = 0;
	assert(!malloc(huge) && errno == ENOMEM);
	assert(!calloc(huge, 2) && !reallocarray(nullptr, huge, 2));
	assert(posix_memalign(&aligned, 3, MIB) == EINVAL && aligned == &aligned);
	assert(malloc_usable_size(block) >= MIB);
	errno = EDOM;
	free(block);
	assert(errno == EDOM);
	assert(mmap(nullptr, 0, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
	assert(errno == EINVAL);
}

/* With an interval of one byte, the frees of the last step overflow any ring. */
static void free_after_pause(void)
{
	site_calloc();
	blocks[0] = escaped;
	pause_until_input();
	for (int i = 0; i < 150000; i++) {
		escaped = malloc(64);
		free(escaped);
	}
	free(blocks[0]);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (strcmp(argv[i], "totals") == 0)
			allocate_known_totals();
		else if (strcmp(argv[i], "pause") == 0)
			pause_until_input();
		else if (strcmp(argv[i], "concurrent") == 0)
			run_concurrently();
		else if (strcmp(argv[i], "child") == 0)
			site_child();
		else if (strcmp(argv[i], "results") == 0)
			check_results();
		else if (strcmp(argv[i], "overflow") == 0)
			free_after_pause();
		else
			return 2;
	}
	return 0;
}
