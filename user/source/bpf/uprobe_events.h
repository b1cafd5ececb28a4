/*
 * Uprobe events that are defined in tracefs. perf's "uprobe" PMU needs no definitions, but its
 * events cannot be inherited, so the first calls of each child process would be missed.
 *
 * A definition alone inserts no breakpoint. The kernel inserts them only in the address spaces of
 * the tasks on which a perf event is open.
 */
#pragma once

#include <sys/types.h>

#include "source/bpf/probe_request.h"

struct uprobe_event {
	uint64_t id; /* of the tracepoint */
	int program_fd;
	union probe_cookie cookie;
	int link_fd; /* -1 until the event is first opened */
};

struct uprobe_events {
	int tracefs_fd;
	int definitions_fd; /* the file uprobe_events */
	char group[32];
	VECTOR(struct uprobe_event) list;
};

/* Also removes the definitions that a killed unspool left. Call uprobe_events_deinit() in any case.
 */
[[nodiscard]] struct error *uprobe_events_init(struct uprobe_events *events);
/* Close the descriptors from uprobe_event_open() first. Takes about 0.1 s for each event. */
void uprobe_events_deinit(struct uprobe_events *events);

/* Appends an event that runs `request->program_fd` with `cookie` at each of `sites`. */
[[nodiscard]] struct error *uprobe_events_define(struct uprobe_events *events,
						 const struct probe_request *request,
						 const struct elf_file *elf,
						 const probe_sites *sites,
						 union probe_cookie cookie);
/* Whether uprobes treat both files as one inode, as when containers share an overlayfs layer. */
bool uprobe_events_is_same_inode(const struct uprobe_events *events, int first_fd, int second_fd);

/*
 * Enables `event` in the address space of `tid`, or in all if `tid` is -1, until `*out` is closed.
 * With `is_inherited`, also in the thread's future threads and descendants.
 */
[[nodiscard]] struct error *uprobe_event_open(struct uprobe_event *event, pid_t tid,
					      bool is_inherited, int *out);
