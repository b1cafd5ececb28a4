#include "symbol/child/process.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/spawner.h"

enum {
	NICENESS = 5, /* a quarter of a CPU beside a busy thread */
	MAX_REAP_ATTEMPTS = 200,
	REAP_INTERVAL_US = 500,
};

static bool is_inherited_variable(const char *variable, bool downloads)
{
	static const char *const download_prefixes[] = {
		"DEBUGINFOD_",	"HOME=",      "XDG_CACHE_HOME=", "http_proxy=", "https_proxy=",
		"HTTPS_PROXY=", "all_proxy=", "ALL_PROXY=",	 "no_proxy=",	"NO_PROXY="};

	for (size_t i = 0; downloads && i < ARRAY_SIZE(download_prefixes); i++)
		if (strncmp(variable, download_prefixes[i], strlen(download_prefixes[i])) == 0)
			return true;
	return strncmp(variable, "LD_LIBRARY_PATH=", strlen("LD_LIBRARY_PATH=")) == 0;
}

struct spawn_request {
	bool downloads;
	pid_t pid;
};

/* Uses exec, so that the child's memory has none of the sampled stack bytes. */
static int spawn_child(void *context, const int fds[MESSAGE_FD_COUNT])
{
	struct spawn_request *request = context;
	bool downloads = request->downloads;
	int socket = fds[0], parent_death_pipe = fds[1];
	char *arguments[] = {"unspool", CHILD_COMMAND, downloads ? CHILD_FETCH_ARGUMENT : nullptr,
			     nullptr};
	scoped(vector) VECTOR(char *) environment = {0};
	int temporary_fd = MAX(MAX(socket, parent_death_pipe), CHILD_PARENT_DEATH_FD) + 1;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t signals;

	for (char **variable = environ; *variable; variable++)
		if (is_inherited_variable(*variable, downloads))
			vector_push(&environment, *variable);
	vector_push(&environment, nullptr);

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, parent_death_pipe, temporary_fd);
	posix_spawn_file_actions_adddup2(&actions, socket, CHILD_SOCKET_FD);
	posix_spawn_file_actions_adddup2(&actions, temporary_fd, CHILD_PARENT_DEATH_FD);
	posix_spawn_file_actions_addclosefrom_np(&actions, CHILD_PARENT_DEATH_FD + 1);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);

	/*
	 * Ctrl-C does not reach another process group. A child without a system call filter must
	 * also lose the controlling terminal; a filtered child stays in this session, since
	 * niceness applies only within a session.
	 */
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes,
				 (downloads ? POSIX_SPAWN_SETSID : POSIX_SPAWN_SETPGROUP) |
					 POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(&attributes, &signals);
	sigfillset(&signals);
	posix_spawnattr_setsigdefault(&attributes, &signals);

	/* The child must never inherit this process's raised priority. */
	sched_setscheduler(0, SCHED_OTHER | SCHED_RESET_ON_FORK, &(struct sched_param){0});

	int code = posix_spawn(&request->pid, "/proc/self/exe", &actions, &attributes, arguments,
			       environment.items);

	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return code;
}

struct error *child_process_start(struct child_process *child, bool downloads)
{
	int sockets[2] = {-1, -1};
	int pipe[2] = {-1, -1};
	bool connected = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) == 0 &&
			 pipe2(pipe, O_CLOEXEC) == 0;
	struct spawn_request request = {downloads};
	int code = connected ? spawner_run(spawn_child, &request, (int[]){sockets[1], pipe[0]}) :
			       errno;

	fd_release(&sockets[1]);
	fd_release(&pipe[0]);
	child->socket = sockets[0];
	child->parent_death_pipe = pipe[1];
	if (code) {
		fd_release(&child->socket);
		fd_release(&child->parent_death_pipe);
		return error_create(code, "cannot start the DWARF reader: %s", strerror(code));
	}
	child->pid = request.pid;
	setpriority(PRIO_PROCESS, child->pid, NICENESS);
	return nullptr;
}

void child_process_reset_priority(const struct child_process *child)
{
	if (child->pid)
		setpriority(PRIO_PROCESS, child->pid, 0);
}

uint64_t child_process_get_cpu_ns(const struct child_process *child)
{
	struct timespec cpu_time = {0};
	clockid_t clock;

	if (child->pid && clock_getcpuclockid(child->pid, &clock) == 0)
		clock_gettime(clock, &cpu_time);
	return child->previous_cpu_ns + timespec_to_ns(cpu_time);
}

static void reap_children(struct child_process *child)
{
	for (size_t i = child->unreaped.count; i--;)
		if (waitpid(child->unreaped.items[i], nullptr, WNOHANG) != 0)
			child->unreaped.items[i] = child->unreaped.items[--child->unreaped.count];
}

void child_process_stop(struct child_process *child)
{
	if (!child->pid)
		return;
	child->previous_cpu_ns = child_process_get_cpu_ns(child);
	kill(child->pid, SIGKILL);
	close(child->socket);
	close(child->parent_death_pipe);
	vector_push(&child->unreaped, child->pid);
	child->pid = 0;
	reap_children(child);
}

void child_process_deinit(struct child_process *child)
{
	child_process_stop(child);
	for (int attempt = 0; child->unreaped.count && attempt < MAX_REAP_ATTEMPTS; attempt++) {
		usleep(REAP_INTERVAL_US);
		reap_children(child);
	}
	vector_deinit(&child->unreaped);
}
