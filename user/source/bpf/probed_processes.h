/*
 * The processes in which uprobe events are enabled.
 *
 * Inherited perf events cover a child from its first instruction. They are not sufficient: at a
 * context switch the kernel may swap the events of two related tasks, and the exit of one then
 * removes the other's breakpoints. So each process also gets its own events, once it is reported.
 */
#pragma once

#include "source/bpf/targets.h"
#include "source/bpf/uprobe_events.h"

struct probed_process;

typedef VECTOR(int) fd_list;

/* Zero-initialize, then set the first two fields, which are borrowed. */
struct probed_processes {
	struct uprobe_events *events;
	const struct targets *targets;
	struct probed_process *by_pid;
	size_t enabled_event_count;
	fd_list system_wide_fds;
};

/*
 * Enables the current events in process `pid`, of which `tid` is a running thread. `parent_pid` is
 * 0 unless the process was just forked. A process that has exited causes no error.
 */
[[nodiscard]] struct error *probed_processes_add(struct probed_processes *processes, uint32_t pid,
						 uint32_t tid, uint32_t parent_pid);
void probed_processes_remove(struct probed_processes *processes, uint32_t pid);
bool probed_processes_contain(const struct probed_processes *processes, uint32_t pid);
/* Enables in all processes the events that were defined since the last call. */
[[nodiscard]] struct error *probed_processes_enable_new_events(struct probed_processes *processes);
void probed_processes_deinit(struct probed_processes *processes);
