/*
 * Stays in a PLT stub for the milliseconds of CPU time given, since few samples land in one that is
 * only passed through. Without PIE, an IFUNC's address is its stub: this one resolves to itself.
 */
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

void endless(void);

static void (*resolve(void))(void)
{
	return endless;
}

__attribute__((ifunc("resolve"))) void endless(void);

static void stop(int signal)
{
	_exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
	long us = argc > 1 ? 1000 * strtol(argv[1], NULL, 10) : 1;

	signal(SIGPROF, stop);
	setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {us / 1000000, us % 1000000}}, NULL);
	endless();
	return EXIT_FAILURE;
}
