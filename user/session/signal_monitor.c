#include "session/signal_monitor.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/scope.h"

#define PROCESS_TITLE "signal-monitor"

/* If `pkill unspool` matched the monitor too, its signal would look like one to the group. */
static void set_process_title(char *const *arguments)
{
	while (arguments[1])
		arguments++;

	size_t size = strchr(*arguments, '\0') - program_invocation_name;

	memset(program_invocation_name, 0, size);
	snprintf(program_invocation_name, size, "%s", PROCESS_TITLE);
	prctl(PR_SET_NAME, PROCESS_TITLE);
}

[[noreturn]] static void serve_requests(int socket)
{
	int number;

	close_range(0, socket - 1, 0);
	close_range(socket + 1, ~0U, 0);
	while (read(socket, &number, sizeof(number)) == sizeof(number)) {
		sigset_t signals;

		sigemptyset(&signals);
		sigaddset(&signals, number);
		/* Changes nothing, but waits for tasklist_lock, which a group's kill() holds. */
		setpgid(0, getpgrp());

		bool is_pending = sigtimedwait(&signals, nullptr, &(struct timespec){}) == number;

		send(socket, &is_pending, sizeof(is_pending), MSG_NOSIGNAL);
	}
	_exit(EXIT_SUCCESS);
}

struct error *signal_monitor_start(struct signal_monitor *monitor, char *const *arguments)
{
	sigset_t all_signals;
	sigset_t original_mask;
	int sockets[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets))
		return error_from_errno("cannot create the signal monitor's socket");

	scoped(fd) int parent_socket = sockets[0];
	scoped(fd) int child_socket = sockets[1];

	sigfillset(&all_signals);
	sigprocmask(SIG_BLOCK, &all_signals, &original_mask);

	pid_t pid = fork();

	if (!pid) {
		set_process_title(arguments);
		serve_requests(child_socket);
	}
	sigprocmask(SIG_SETMASK, &original_mask, nullptr);
	if (pid < 0)
		return error_from_errno("cannot start the signal monitor");
	*monitor = (struct signal_monitor){.pid = pid, .socket = take_fd(&parent_socket)};
	return nullptr;
}

bool signal_monitor_take(const struct signal_monitor *monitor, int number)
{
	bool is_pending = false;

	if (!monitor->pid)
		return false;
	/* SIGSTOP may have gone to the group, and SIGCONT only to our pid. */
	kill(monitor->pid, SIGCONT);
	return send(monitor->socket, &number, sizeof(number), MSG_NOSIGNAL) > 0 &&
	       TEMP_FAILURE_RETRY(read(monitor->socket, &is_pending, sizeof(is_pending))) > 0 &&
	       is_pending;
}

void signal_monitor_stop(struct signal_monitor *monitor)
{
	if (!monitor->pid)
		return;
	kill(monitor->pid, SIGKILL);
	waitpid(monitor->pid, nullptr, 0);
	close(monitor->socket);
	monitor->pid = 0;
}
