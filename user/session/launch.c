#include "session/launch.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/invoking_user.h"
#include "base/scope.h"
#include "base/standard_streams.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_BY_SIGNAL = 128 };

__attribute__((noreturn)) static void run_child(const struct launch_options *options,
						const struct invoking_user *target_user,
						int channel)
{
	char start_byte;

	if (read(channel, &start_byte, 1) != 1)
		_exit(EXIT_FAILURE);
	if ((!target_user || !invoking_user_become(target_user)) &&
	    (!options->stdout_to_stderr || dup2(STDERR_FILENO, STDOUT_FILENO) >= 0))
		execvp(options->arguments[0], options->arguments);

	int code = errno;

	send(channel, &code, sizeof(code), MSG_NOSIGNAL);
	_exit(code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

struct error *launch_prepare(const struct launch_options *options, struct launch *out)
{
	struct invoking_user invoking_user;
	bool drops_root = !options->as_root && invoking_user_find(&invoking_user);
	int sockets[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets))
		return error_from_errno("cannot start %s", options->arguments[0]);

	scoped(fd) int parent_socket = sockets[0];
	scoped(fd) int child_socket = sockets[1];
	pid_t pid = fork();

	if (pid < 0)
		return error_from_errno("cannot start %s", options->arguments[0]);
	if (!pid) {
		close(parent_socket);
		run_child(options, drops_root ? &invoking_user : nullptr, child_socket);
	}
	/* If SIGCHLD were ignored, the kernel would discard the command's exit status. */
	signal(SIGCHLD, SIG_DFL);
	*out = (struct launch){pid, (int)syscall(SYS_pidfd_open, pid, 0), take_fd(&parent_socket),
			       options->arguments[0]};
	if (out->pid_fd < 0)
		return error_from_errno("cannot open a pidfd for %s", out->name);
	TRY(signal_monitor_start(&out->monitor, options->arguments));
	return standard_streams_close_pipes(options->keeps_stdout);
}

struct error *launch_start(struct launch *launch)
{
	scoped(fd) int channel = take_fd(&launch->channel);
	int code = 0;

	if (send(channel, "", 1, MSG_NOSIGNAL) != 1 || read(channel, &code, sizeof(code)) < 0)
		code = errno;
	if (code == ENOENT)
		return error_create(
			code, "cannot run %s: not found%s", launch->name,
			getenv("SUDO_UID") ? "; sudo resets PATH, so give its full path" : "");
	errno = code;
	return code ? error_from_errno("cannot run %s", launch->name) : nullptr;
}

static bool has_exited(const struct launch *launch)
{
	struct pollfd exit = {.fd = launch->pid_fd, .events = POLLIN};

	return launch->pid && poll(&exit, 1, 0) > 0;
}

static void send_signal(const struct launch *launch, int signal)
{
	if (launch->pid)
		kill(launch->pid, signal);
}

/* Standard signals coalesce, so the monitor may have one instance where we have two. */
static void discard_duplicates(const struct launch *launch, int number)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, number);
	while (number < SIGRTMIN && sigtimedwait(&signals, nullptr, &(struct timespec){}) > 0)
		signal_monitor_take(&launch->monitor, number);
}

void launch_forward_signal(const struct launch *launch, int number)
{
	/* Run directly, a command that created its own group would often lead this one. */
	if (signal_monitor_take(&launch->monitor, number) && getpgid(launch->pid) == getpgrp())
		discard_duplicates(launch, number);
	else
		send_signal(launch, number);
}

void launch_end(struct launch *launch)
{
	launch->was_sent_sigterm = !has_exited(launch);
	send_signal(launch, SIGTERM);
	send_signal(launch, SIGCONT); /* a stopped process does not handle SIGTERM */
}

/* A shell stops a loop at Ctrl-C only if its child was terminated by SIGINT. Returns in pid 1. */
static void terminate_with_signal(int number)
{
	sigset_t signals;

	fflush(nullptr);
	/* Our core dump would replace the command's. */
	prctl(PR_SET_DUMPABLE, 0);
	signal(number, SIG_DFL);
	sigemptyset(&signals);
	sigaddset(&signals, number);
	pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
	raise(number);
}

int launch_wait(struct launch *launch)
{
	int status = 0;

	if (!launch->pid)
		return EXIT_SUCCESS;
	fd_release(&launch->channel);
	waitpid(launch->pid, &status, 0);
	fd_release(&launch->pid_fd);
	signal_monitor_stop(&launch->monitor);
	launch->pid = 0;
	if (!WIFSIGNALED(status))
		return WEXITSTATUS(status);
	if (launch->was_sent_sigterm && WTERMSIG(status) == SIGTERM)
		return EXIT_SUCCESS;
	terminate_with_signal(WTERMSIG(status));
	return EXIT_BY_SIGNAL + WTERMSIG(status);
}
