/* Causes three times as many events of a kind in `often` as in `seldom`: argv[2] in all. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, BATCH = 50 };

static void touch_pages(int count)
{
	size_t size = (size_t)count * PAGE;
	volatile char *pages = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (size_t offset = 0; offset < size; offset += PAGE)
		pages[offset] = 1;
	munmap((void *)pages, size);
}

static void sleep_repeatedly(int count)
{
	while (count--)
		usleep(20);
}

static void call_getppid(int count)
{
	while (count--)
		getppid();
}

__attribute__((noinline)) static void often(void (*cause)(int))
{
	cause(3 * BATCH);
}

__attribute__((noinline)) static void seldom(void (*cause)(int))
{
	cause(BATCH);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;

	void (*cause)(int) = strcmp(argv[1], "faults") == 0 ? touch_pages :
			     strcmp(argv[1], "sleeps") == 0 ? sleep_repeatedly :
							      call_getppid;

	for (long remaining = strtol(argv[2], NULL, 10); remaining > 0; remaining -= 4L * BATCH) {
		often(cause);
		seldom(cause);
	}
	return 0;
}
