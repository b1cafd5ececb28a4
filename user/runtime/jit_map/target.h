/* A process's pid, user and files, as seen in its own namespaces. For I/O workers. */
#pragma once

#include <stdint.h>
#include <stdio.h>

struct jit_target {
	uint32_t pid;
	uint32_t tid;
	uint64_t pid_start_ns; /* 0 if unknown */
	uint32_t real_uid;

	/* Set by jit_target_open(). The directory descriptors outlive the mount namespace. */
	int proc_fd; /* -1 if it had exited; it is then assumed to share our namespaces */
	int root_fd;
	int tmp_fd;
	uint32_t inner_pid;
	uint32_t uid; /* effective */
};

void jit_target_open(struct jit_target *target);
/* Rereads inner_pid and the fields after it. */
void jit_target_update(struct jit_target *target);
void jit_target_close(struct jit_target *target);

/*
 * Returns an O_PATH descriptor for the target's /tmp/`name`, which must have file type `type` and
 * be owned by the target's user or root. Otherwise returns -1 and sets errno.
 */
int jit_target_find_in_tmp(const struct jit_target *target, const char *name, unsigned type);
bool jit_target_trusts(const struct jit_target *target, uint32_t owner);
