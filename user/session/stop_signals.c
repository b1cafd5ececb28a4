#include "session/stop_signals.h"

#include <pthread.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/vector.h"

/* Process-wide, like the signal mask from which it is derived. */
static sigset_t handled_signals;

static void select_handled_signals(void)
{
	/* Excludes signals that report unspool's own faults, timers and resource limits. */
	static const int forwarded[] = {SIGQUIT, SIGABRT, SIGUSR1,  SIGUSR2,
					SIGALRM, SIGPWR,  SIGSTKFLT};
	sigset_t blocked;

	sigemptyset(&handled_signals);
	for (size_t i = 0; i < ARRAY_SIZE(forwarded); i++)
		sigaddset(&handled_signals, forwarded[i]);
	for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
		sigaddset(&handled_signals, number);
	pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
	for (int number = 1; number <= SIGRTMAX; number++)
		if (sigismember(&blocked, number) == 1)
			sigdelset(&handled_signals, number);
	sigaddset(&handled_signals, SIGINT);
	sigaddset(&handled_signals, SIGTERM);
	sigaddset(&handled_signals, SIGHUP);
}

int stop_signals_open(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, select_handled_signals);
	pthread_sigmask(SIG_BLOCK, &handled_signals, nullptr);
	return signalfd(-1, &handled_signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

static bool ends_recording(int number, const struct launch *command)
{
	struct sigaction action;

	if (number == SIGINT || number == SIGTERM)
		return true;
	/* Under nohup, the recording is meant to outlive the terminal. */
	if (!sigaction(number, nullptr, &action) && action.sa_handler == SIG_IGN)
		return false;
	/* A command may handle other signals and continue: dd SIGUSR1, a JVM SIGQUIT. */
	return number == SIGHUP || !command->pid;
}

bool stop_signals_take(int fd, const struct launch *command)
{
	struct signalfd_siginfo signal;

	if (read(fd, &signal, sizeof(signal)) != sizeof(signal))
		return false;
	launch_forward_signal(command, (int)signal.ssi_signo);
	return ends_recording((int)signal.ssi_signo, command);
}
