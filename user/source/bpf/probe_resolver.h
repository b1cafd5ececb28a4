/* Resolves probe requests in the files that the targets use, and defines uprobe events for them. */
#pragma once

#include "abi/timed_call.h"
#include "base/intern.h"
#include "process/mapping_record.h"
#include "source/bpf/uprobe_events.h"

struct searched_file {
	struct stat status;
	int fd; /* -1 unless the file has sites */
};

struct request_state {
	struct probe_request request; /* owns its strings */
	VECTOR(struct searched_file) files;
	size_t site_count;
};

/* Zero-initialize, then set the first two fields, which are borrowed. */
struct probe_resolver {
	struct uprobe_events *events;
	const struct debug_search *debug_search;
	VECTOR(struct request_state) requests;
	struct intern_table argument_lists;
	struct intern_table return_sites; /* those that are probed */
	size_t late_return_site_count;
};

void probe_resolver_add_request(struct probe_resolver *resolver,
				const struct probe_request *request);
void probe_resolver_deinit(struct probe_resolver *resolver);

/* These functions can block in the targets' file systems. Each request searches a file once. */

/* Whether a file that thread `tid` has mapped has a site of `request`. Defines no event. */
bool process_has_probe_site(uint32_t tid, const struct probe_request *request);
/* Searches the files that the command `arguments` is expected to load. */
[[nodiscard]] struct error *probe_resolver_search_command(struct probe_resolver *resolver,
							  char *const *arguments);
/* Searches the files that thread `tid` has mapped, and the requests' paths under its root. */
[[nodiscard]] struct error *probe_resolver_search_process(struct probe_resolver *resolver,
							  uint32_t tid);
[[nodiscard]] struct error *probe_resolver_search_mapping(struct probe_resolver *resolver,
							  const struct mapping_record *mapping);
/* Probes the return address that the program of a PROBE_CALL request has reported. */
[[nodiscard]] struct error *probe_resolver_add_return_site(struct probe_resolver *resolver,
							   const struct return_site_record *record);
/* Searches the files that the requests name, as unspool sees them: they may be loaded later. */
[[nodiscard]] struct error *probe_resolver_search_named_files(struct probe_resolver *resolver);
