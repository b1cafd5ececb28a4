#include "pipeline/wait_kind.h"

#include <sys/syscall.h>

#ifdef __aarch64__
enum { FIRST_ARGUMENT = 0, SECOND_ARGUMENT = 1 };
#else
enum { FIRST_ARGUMENT = 5, SECOND_ARGUMENT = 4 };
#endif

/* With no descriptors, select() and poll() are just a way to sleep. */
static enum wait_kind classify_poll(const __u64 *registers, int count_register)
{
	return registers && !(uint32_t)registers[count_register] ? WAIT_SLEEP : WAIT_NETWORK;
}

/* arm64 has only the newer equivalents of these system calls. */
static enum wait_kind classify_legacy_call(int number, const __u64 *registers)
{
	switch (number) {
#ifdef __x86_64__
	case SYS_pause:
		return WAIT_SLEEP;
	case SYS_select:
		return classify_poll(registers, FIRST_ARGUMENT);
	case SYS_poll:
		return classify_poll(registers, SECOND_ARGUMENT);
	case SYS_epoll_wait:
		return WAIT_NETWORK;
#endif
	default:
		return WAIT_OTHER;
	}
}

static enum wait_kind classify_interruptible(int number, const __u64 *registers)
{
	switch (number) {
	case SYS_futex:
	case SYS_futex_waitv:
	case SYS_flock:
	case SYS_fcntl:
	case SYS_semop:
	case SYS_semtimedop:
		return WAIT_LOCK;
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
	case SYS_rt_sigsuspend:
	case SYS_rt_sigtimedwait:
		return WAIT_SLEEP;
	case SYS_wait4:
	case SYS_waitid:
		return WAIT_CHILD;
	case SYS_io_getevents:
	case SYS_io_pgetevents:
	case SYS_fsync:
	case SYS_fdatasync:
		return WAIT_DISK;
	case SYS_pselect6:
		return classify_poll(registers, FIRST_ARGUMENT);
	case SYS_ppoll:
		return classify_poll(registers, SECOND_ARGUMENT);
	/* Disk I/O is never interruptible, so these are on a socket, unless BPF found a pipe. */
	case SYS_read:
	case SYS_readv:
	case SYS_write:
	case SYS_writev:
	case SYS_splice:
	case SYS_sendfile:
	case SYS_recvfrom:
	case SYS_recvmsg:
	case SYS_recvmmsg:
	case SYS_sendto:
	case SYS_sendmsg:
	case SYS_sendmmsg:
	case SYS_accept:
	case SYS_accept4:
	case SYS_connect:
	case SYS_epoll_pwait:
	case SYS_epoll_pwait2:
	case SYS_msgrcv:
	case SYS_mq_timedreceive:
		return WAIT_NETWORK;
	default:
		return classify_legacy_call(number, registers);
	}
}

/* The kernel sleeps uninterruptibly in file systems and on its own locks. */
static enum wait_kind classify_uninterruptible(int number)
{
	switch (number) {
	case SYS_fsync:
	case SYS_fdatasync:
	case SYS_sync:
	case SYS_syncfs:
	case SYS_msync:
	case SYS_sync_file_range:
	case SYS_read:
	case SYS_readv:
	case SYS_pread64:
	case SYS_preadv:
	case SYS_preadv2:
	case SYS_write:
	case SYS_writev:
	case SYS_pwrite64:
	case SYS_pwritev:
	case SYS_pwritev2:
	case SYS_openat:
	case SYS_newfstatat:
	case SYS_statx:
	case SYS_getdents64:
	case SYS_ftruncate:
	case SYS_fallocate:
	case SYS_unlinkat:
	case SYS_copy_file_range:
		return WAIT_DISK;
#ifdef __x86_64__
	case SYS_vfork:
		return WAIT_CHILD;
#endif
	case SYS_mmap:
	case SYS_munmap:
	case SYS_mprotect:
	case SYS_mremap:
	case SYS_madvise:
	case SYS_brk:
		return WAIT_LOCK;
	default:
		return WAIT_OTHER;
	}
}

uint64_t wait_get_futex_address(const struct sample_record *record)
{
	bool is_in_futex =
		record->head.system_call == SYS_futex && !(record->head.flags & SAMPLE_32_BIT);

	return is_in_futex ? record->registers[FIRST_ARGUMENT] : 0;
}

enum wait_kind wait_kind_classify(const struct sample_header *head, const __u64 *registers)
{
	/* 32-bit programs number their calls differently. */
	int number = head->flags & SAMPLE_32_BIT ? -1 : head->system_call;

	if (!(head->flags & SAMPLE_WAIT))
		return WAIT_NONE;
	if (head->flags & SAMPLE_WAIT_RUNNABLE)
		return WAIT_RUNNABLE;
	if (head->flags & SAMPLE_WAIT_STOPPED)
		return WAIT_OTHER;
	if (head->flags & SAMPLE_WAIT_FOR_IO)
		return WAIT_DISK;
	if (head->flags & SAMPLE_WAIT_ON_PIPE)
		return WAIT_PIPE;
	return head->flags & SAMPLE_WAIT_UNINTERRUPTIBLE ?
		       classify_uninterruptible(number) :
		       classify_interruptible(number, registers);
}
