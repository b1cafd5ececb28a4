// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Distinguishes waits on pipes and terminals from those on sockets. The system calls are the same.
 */
#pragma once

#include "lib/targets.h"
#include "system_calls.h"

enum {
	MAX_EXAMINED_DESCRIPTORS = 64,
	POLLFD_SIZE = 8,
	FILE_TYPE_SHIFT = 12, /* in a mode */
	PIPE_FILE_TYPES = 1 << (0010000 >> FILE_TYPE_SHIFT) | 1 << (0020000 >> FILE_TYPE_SHIFT),
	SOCKET_FILE_TYPES = 1 << (0140000 >> FILE_TYPE_SHIFT),
};

/* Returns the bit of the file type of `fd`, or 0. Global, so that it is verified only once. */
__noinline int get_file_type_bit(__u64 task_address, __u32 fd)
{
	const struct task_struct *task = (const void *)task_address;
	const struct fdtable *table = BPF_CORE_READ(task, files, fdt);

	if (fd >= BPF_CORE_READ(table, max_fds))
		return 0;

	const struct file *file = (void *)read_kernel_word(BPF_CORE_READ(table, fd) + fd);

	return 1 << (BPF_CORE_READ(file, f_inode, i_mode) >> FILE_TYPE_SHIFT);
}

struct descriptor_scan {
	struct task_struct *remote;
	struct sample_scratch *scratch; /* copy.offset collects the file type bits */
	__u64 task_address;
	__u64 descriptors; /* the address of the pollfd array, or the first word of the fd_sets */
};

static long add_polled_descriptor(__u32 index, struct descriptor_scan *scan)
{
	__u32 fd;

	if (!read_user(scan->remote, &fd, sizeof(fd),
		       scan->descriptors + (__u64)index * POLLFD_SIZE))
		scan->scratch->copy.offset |= get_file_type_bit(scan->task_address, fd);
	return LOOP_CONTINUE;
}

static long add_selected_descriptor(__u32 fd, struct descriptor_scan *scan)
{
	if (scan->descriptors >> fd & 1)
		scan->scratch->copy.offset |= get_file_type_bit(scan->task_address, fd);
	return LOOP_CONTINUE;
}

/* Call after the registers are read, and before the stack is copied. */
static __always_inline bool is_waiting_on_pipe(const struct sampled_task *sampled)
{
	struct sample_scratch *scratch = sampled->scratch;
	const __u64 *registers = scratch->record.registers;
	struct descriptor_scan scan = {sampled->remote, scratch, get_task_address(sampled->task),
				       registers[FIRST_ARGUMENT_REGISTER]};
	__s32 call = scratch->record.head.system_call;

	scratch->copy.offset = 0;
	if (call == SYSTEM_CALL_READ || call == SYSTEM_CALL_WRITE || call == SYSTEM_CALL_READV ||
	    call == SYSTEM_CALL_WRITEV) {
		scratch->copy.offset = get_file_type_bit(scan.task_address, scan.descriptors);
	} else if (call == SYSTEM_CALL_POLL || call == SYSTEM_CALL_PPOLL) {
		__u32 count = registers[SECOND_ARGUMENT_REGISTER];

		if (count <= MAX_EXAMINED_DESCRIPTORS)
			bpf_loop(count, add_polled_descriptor, &scan, 0);
	} else if (call == SYSTEM_CALL_SELECT || call == SYSTEM_CALL_PSELECT6) {
		__u32 count = scan.descriptors;
		__u64 write_set;

		/* A failed read, as of a null pointer, gives an empty set. */
		read_user(scan.remote, &scan.descriptors, sizeof(scan.descriptors),
			  registers[SECOND_ARGUMENT_REGISTER]);
		read_user(scan.remote, &write_set, sizeof(write_set),
			  registers[THIRD_ARGUMENT_REGISTER]);
		scan.descriptors |= write_set;
		if (count <= MAX_EXAMINED_DESCRIPTORS)
			bpf_loop(count, add_selected_descriptor, &scan, 0);
	}
	return scratch->copy.offset & PIPE_FILE_TYPES &&
	       !(scratch->copy.offset & SOCKET_FILE_TYPES);
}
