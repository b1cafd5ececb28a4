/*
 * Moves code without the dynamic loader. Prints a line, reads one byte or EOF, and runs until
 * killed.
 *
 *   moved_code copy|modify|mremap early|late   replaces its text before or after that read
 *   moved_code library UNLOADED MOVED          moves MOVED's code to where UNLOADED's was
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef FUNCTION
void FUNCTION(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		continue;
}

void *get_function(void)
{
	return FUNCTION;
}

/* In the library, since the program's text is absent meanwhile. */
void replace_text(char *start, size_t size, const char *method, char *unused_code)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
	char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);

	memcpy(copy, start, size);
	if (strcmp(method, "modify") == 0)
		copy[unused_code - start] ^= 1;
	if (strcmp(method, "mremap") == 0) {
		if (mprotect(copy, size, PROT_READ | PROT_EXEC) ||
		    mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) != start)
			abort();
		return;
	}
	if (mmap(start, size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, -1, 0) != start)
		abort();
	memcpy(start, copy, size);
	if (mprotect(start, size, PROT_READ | PROT_EXEC))
		abort();
}
#else
void replace_text(char *start, size_t size, const char *method, char *unused_code);
extern char _init[], _etext[];

static char *get_page(void *address)
{
	return (char *)((uintptr_t)address & -(uintptr_t)getpagesize());
}

static void wait_for_input(void)
{
	printf("%d\n", getpid());
	fflush(stdout);
	getchar();
}

__attribute__((noinline)) void run_loop(void)
{
	for (volatile int running = 1; running;)
		continue;
}

static char *load_function(void *library)
{
	return ((void *(*)(void))dlsym(library, "get_function"))();
}

static void run_moved_library(const char *unloaded_path, const char *moved_path)
{
	void *unloaded = dlopen(unloaded_path, RTLD_NOW | RTLD_DEEPBIND);
	char *target = get_page(load_function(unloaded));
	char *function = load_function(dlopen(moved_path, RTLD_NOW | RTLD_DEEPBIND));
	char *source = get_page(function);
	size_t size = getpagesize();

	if (dlclose(unloaded) ||
	    mremap(source, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, target) != target)
		abort();
	for (;;)
		((void (*)(void))(target + (function - source)))();
}

int main(int argc, char **argv)
{
	if (strcmp(argv[1], "library") == 0) {
		wait_for_input();
		run_moved_library(argv[2], argv[3]);
	}

	int is_early = strcmp(argv[2], "early") == 0;
	char *start = get_page(_init);

	if (!is_early)
		wait_for_input();
	replace_text(start, get_page(_etext - 1) + getpagesize() - start, argv[1], _init);
	if (is_early)
		wait_for_input();
	run_loop();
	return 1;
}
#endif
