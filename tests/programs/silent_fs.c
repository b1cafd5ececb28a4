/*
 * A FUSE file system with one file, which stops responding to all processes but one.
 * Usage: silent_fs DIRECTORY FILE REQUEST COMMAND...
 * Mounts a copy of FILE as DIRECTORY/file, and runs the command. A request from another process is
 * read and gets no response if its type is REQUEST: open, read or flush. Exits when standard
 * input is closed.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "burn.h"

enum { FILE_NODE = 2, FOREVER = 100000 };

static int device;
static int content;

static void send_reply(const struct fuse_in_header *request, int error, const void *data,
		       size_t size)
{
	struct fuse_out_header header = {sizeof(header) + size, -error, request->unique};
	struct iovec parts[] = {{&header, sizeof(header)}, {(void *)data, size}};

	CHECK(writev(device, parts, 2) > 0 || errno == ENOENT);
}

static struct fuse_attr get_attributes(uint64_t node)
{
	return (struct fuse_attr){.ino = node,
				  .size = lseek(content, 0, SEEK_END),
				  .mode = (node == FILE_NODE ? S_IFREG : S_IFDIR) | 0755,
				  .nlink = 1};
}

#define REPLY(type, ...) send_reply(request, 0, &(type){__VA_ARGS__}, sizeof(type))

static void handle_request(const struct fuse_in_header *request)
{
	const struct fuse_read_in *range = (const void *)(request + 1);
	static char bytes[1 << 20];

	switch (request->opcode) {
	case FUSE_INIT:
		REPLY(struct fuse_init_out, FUSE_KERNEL_VERSION, FUSE_KERNEL_MINOR_VERSION);
		break;
	case FUSE_LOOKUP:
		if (strcmp((const char *)(request + 1), "file") == 0)
			REPLY(struct fuse_entry_out, FILE_NODE, 1, FOREVER, FOREVER,
			      .attr = get_attributes(FILE_NODE));
		else
			send_reply(request, ENOENT, NULL, 0);
		break;
	case FUSE_GETATTR:
		REPLY(struct fuse_attr_out, FOREVER, .attr = get_attributes(request->nodeid));
		break;
	case FUSE_OPEN:
		REPLY(struct fuse_open_out, .open_flags = FOPEN_KEEP_CACHE);
		break;
	case FUSE_READ:
		send_reply(request, 0, bytes,
			   pread(content, bytes, range->size, (off_t)range->offset));
		break;
	case FUSE_STATFS:
		REPLY(struct fuse_statfs_out, {0});
		break;
	case FUSE_FLUSH:
	case FUSE_RELEASE:
		send_reply(request, 0, NULL, 0);
		break;
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
		break;
	default:
		send_reply(request, ENOSYS, NULL, 0);
	}
}

int main(int argc, char **argv)
{
	static uint64_t buffer[FUSE_MIN_READ_BUFFER];
	const struct fuse_in_header *request = (const void *)buffer;
	uint32_t ignored = *argv[3] == 'o' ? FUSE_OPEN : FUSE_READ;
	char options[128];

	if (*argv[3] == 'f')
		ignored = FUSE_FLUSH;
	device = open("/dev/fuse", O_RDWR | O_CLOEXEC);
	content = open(argv[2], O_RDONLY | O_CLOEXEC);
	snprintf(options, sizeof(options), "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other",
		 device);
	CHECK(content >= 0 && !mount("silent", argv[1], "fuse", 0, options));

	pid_t served_pid = fork();

	if (!served_pid)
		CHECK(!prctl(PR_SET_PDEATHSIG, SIGKILL) && !execv(argv[4], argv + 4));

	struct pollfd watched[] = {{device, POLLIN}, {STDIN_FILENO, 0}};

	while (poll(watched, 2, -1) > 0 && !watched[1].revents) {
		if (read(device, buffer, sizeof(buffer)) < 0)
			continue;
		if (request->opcode != ignored || request->pid == (uint32_t)served_pid)
			handle_request(request);
		else
			dprintf(STDOUT_FILENO, "ignored\n");
	}
	return 0;
}
