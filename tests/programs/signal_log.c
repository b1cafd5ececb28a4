/* Prints its pid, then each signal's number and sender. Exits with status 5 at SIGRTMAX. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
	sigset_t signals;
	siginfo_t info;

	sigfillset(&signals);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	setlinebuf(stdout);
	printf("%d\n", getpid());
	for (int number; (number = sigwaitinfo(&signals, &info)) != SIGRTMAX;)
		if (number > 0)
			printf("%d %d\n", number, info.si_pid);
	return 5;
}
