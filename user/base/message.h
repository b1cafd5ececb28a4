/* Messages over a SOCK_SEQPACKET socket that carry up to two descriptors; -1 stands for none. */
#pragma once

#include <stddef.h>

enum { MESSAGE_FD_COUNT = 2 };

/* Borrows `fds`, which may be nullptr. Returns false if the socket is full or the peer closed it.
 */
bool message_send(int socket, const void *data, size_t size, const int *fds);
/* Blocks until a message arrives. Returns false on error or if the peer closed the socket. */
bool message_receive(int socket, void *data, size_t size, int fds[MESSAGE_FD_COUNT]);
