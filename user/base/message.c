#include "base/message.h"

#include <string.h>
#include <sys/socket.h>

bool message_send(int socket, const void *data, size_t size, const int *fds)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(MESSAGE_FD_COUNT * sizeof(int))] = {0};
	size_t fds_size = (!fds || fds[0] < 0 ? 0 : fds[1] < 0 ? 1 : 2) * sizeof(int);
	struct iovec content = {(void *)data, size};
	struct msghdr message = {.msg_iov = &content, .msg_iovlen = 1};

	if (fds_size) {
		struct cmsghdr *rights = (struct cmsghdr *)control;

		*rights = (struct cmsghdr){CMSG_LEN(fds_size), SOL_SOCKET, SCM_RIGHTS};
		memcpy(CMSG_DATA(rights), fds, fds_size);
		message.msg_control = control;
		message.msg_controllen = CMSG_SPACE(fds_size);
	}
	return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

bool message_receive(int socket, void *data, size_t size, int fds[MESSAGE_FD_COUNT])
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(MESSAGE_FD_COUNT * sizeof(int))];
	struct iovec content = {data, size};
	struct msghdr message = {.msg_iov = &content,
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = sizeof(control)};

	if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) <= 0)
		return false;

	const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);

	fds[0] = fds[1] = -1;
	if (rights)
		memcpy(fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
	return true;
}
