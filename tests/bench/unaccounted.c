/*
 * Runs a command, and keeps its CPU time and memory out of the rusage of the parent's
 * children: the kernel discards them when SIGCHLD is ignored. What remains is the profiler's own.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc < 2)
		return 2;
	signal(SIGCHLD, SIG_IGN);

	pid_t child = fork();

	if (!child) {
		signal(SIGCHLD, SIG_DFL);
		execvp(argv[1], argv + 1);
		perror(argv[1]);
		_exit(127);
	}
	wait(nullptr);
	return child < 0;
}
