#include "base/spawner.h"

#include <errno.h>
#include <pthread.h>
#include <sys/socket.h>

#include "base/scope.h"

struct spawn_call {
	spawn_function *spawn;
	void *context;
};

/* Process-wide, like the file descriptor table. */
static struct {
	pthread_once_t once;
	int sockets[2]; /* [0] for callers, [1] for the thread */
	int start_error;
} spawner = {PTHREAD_ONCE_INIT};

static void *run_spawner(void *unused)
{
	int channel = spawner.sockets[1];
	int code = close_range(channel + 1, ~0U, CLOSE_RANGE_UNSHARE) ? errno : 0;
	struct spawn_call call;
	int fds[MESSAGE_FD_COUNT];

	pthread_setname_np(pthread_self(), "unspool-spawn");
	if (!code)
		close_range(0, channel - 1, 0);
	if (!message_send(channel, &code, sizeof(code), nullptr) || code)
		return nullptr;
	while (message_receive(channel, &call, sizeof(call), fds)) {
		code = call.spawn(call.context, fds);
		fd_release(&fds[0]);
		fd_release(&fds[1]);
		message_send(channel, &code, sizeof(code), nullptr);
	}
	return nullptr;
}

static int receive_error_code(void)
{
	int code = EPIPE;

	TEMP_FAILURE_RETRY(read(spawner.sockets[0], &code, sizeof(code)));
	return code;
}

static void start_spawner(void)
{
	pthread_t thread;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, spawner.sockets)) {
		spawner.start_error = errno;
		return;
	}
	spawner.start_error =
		pthread_create(&thread, nullptr, run_spawner, nullptr) ?: receive_error_code();
	close(spawner.sockets[1]);
}

void spawner_prepare(void)
{
	pthread_once(&spawner.once, start_spawner);
}

int spawner_run(spawn_function *spawn, void *context, const int fds[MESSAGE_FD_COUNT])
{
	struct spawn_call call = {spawn, context};

	spawner_prepare();
	if (spawner.start_error)
		return spawner.start_error;
	return message_send(spawner.sockets[0], &call, sizeof(call), fds) ? receive_error_code() :
									    errno;
}
