/*
 * Makes a fixed number of system calls from known call chains, for record_ptrace.
 * Usage: system_call_stacks [LIBRARY...]. Built with -DNAME=..., it is such a library.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "burn.h"

#ifdef NAME

KEPT void NAME(void)
{
	getppid();
}

void enter(void)
{
	NAME();
}

#else

static KEPT void recurse(int depth)
{
	if (depth > 1)
		recurse(depth - 1);
	else
		getppid();
}

static KEPT int compare(const void *left, const void *right)
{
	return getppid();
}

static KEPT void handle_signal(int number)
{
	getppid();
}

/* Each library is unloaded before the next, which therefore gets the same address. */
static KEPT void call_library(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);

	if (!library)
		abort();
	((void (*)(void))dlsym(library, "enter"))();
	dlclose(library);
}

int main(int argc, char **argv)
{
	recurse(300);
	qsort((int[2]){0}, 2, sizeof(int), compare);
	signal(SIGUSR1, handle_signal);
	raise(SIGUSR1);
	for (int i = 1; i < argc; i++)
		call_library(argv[i]);
	return 0;
}

#endif
