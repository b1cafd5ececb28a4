/* Consumes CPU time in the calling function, and synchronizes with the test. */
#pragma once

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noclone))
#define CHECK(condition) ((condition) ? (void)0 : err(EXIT_FAILURE, #condition))

static inline double thread_ms(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return (double)used.tv_sec * 1e3 + (double)used.tv_nsec / 1e6;
}

static inline __attribute__((always_inline)) void burn(double ms)
{
	for (double end = thread_ms() + ms; thread_ms() < end;)
		for (volatile int i = 0; i < 10000; i++)
			continue;
}

/* Prints a number, and waits until standard input has a byte or is closed. */
static inline void await_test(long number)
{
	char go;

	CHECK(dprintf(STDOUT_FILENO, "%ld\n", number) > 0 && read(STDIN_FILENO, &go, 1) >= 0);
}

struct test_case {
	const char *name;
	void (*run)(void);
};

#define CASE(function) {.name = #function, .run = (function)}

static inline const struct test_case *find_case(const struct test_case *cases, const char *name)
{
	for (; cases->name; cases++)
		if (strcmp(cases->name, name) == 0)
			return cases;
	errx(EXIT_FAILURE, "no case %s", name);
}
