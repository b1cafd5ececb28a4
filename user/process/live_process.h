/* One program image of one pid: exec creates a new live_process. For the drain thread. */
#pragma once

#include "process/address_space.h"

struct process_table;

struct live_process {
	uint32_t pid;
	uint32_t tid; /* a recently running thread; the main thread may have exited */
	uint32_t parent_pid;
	uint32_t uid;
	uint32_t exec_id;
	uint32_t revision; /* incremented when the name, command line or cgroup changes */
	uint64_t start_ns;
	uint64_t exited_ns; /* 0 while it runs */
	char name[COMM_SIZE];
	struct buffer command_line; /* arguments with a NUL between them */
	struct buffer cgroup;
	struct address_space *space;
	bool awaits_exec_record;     /* the fields above are still the old program's */
	struct process_state *state; /* the pipeline's; nullptr until the first sample */

	struct process_table *table;
	void (*retire)(struct live_process *process); /* as in the table's options */
	size_t references;
	uint64_t pid_start_ns;
	uint64_t missing_since_ns; /* it exited, or was not found after a gap */
	uint64_t replaced_ns;	   /* by exec, or by the pid's reuse */
	uint64_t next_repair_ns;
	uint64_t repair_interval_ns;
	/* While /proc is being checked for unreported changes: the ranges mapped meanwhile. */
	struct address_space *recent_mappings;
	int64_t check_credit; /* samples since the last check, minus the cost of that check */
	UT_hash_handle hh;
	struct live_process *prev, *next; /* in the table's list of missing processes */
};

struct live_process *live_process_hold(struct live_process *process);
void live_process_drop(struct live_process *process);

/* Copies the ids, name and cgroup from `record`. */
void live_process_update_metadata(struct live_process *process,
				  const struct process_record *record);
void live_process_set_command_line(struct live_process *process, const char *arguments,
				   size_t size);
