/* What a perf.data file says about its recording: the events, the machine and the build ids. */
#pragma once

#include <linux/perf_event.h>

#include "base/intern.h"
#include "base/reader.h"
#include "elf/elf_file.h"
#include "profile/sample_type.h"

constexpr size_t MAX_PERF_EVENTS = 4096;
constexpr size_t MAX_PERF_EVENT_IDS = 1 << 22;

#define PERF_KERNEL_NAME "[kernel.kallsyms]"

struct perf_event {
	struct perf_event_attr attributes;
	const char *name;
	int type_index; /* in the recording's sample types; -1 if its samples are ignored */
};

/* Zero-initialize. Strings are "" if unknown, once perf_header_select_types() has run. */
struct perf_header {
	VECTOR(struct perf_event) events;
	struct intern_table event_ids;
	VECTOR(uint32_t) event_index_by_id; /* indexed by the id in event_ids */
	struct intern_table strings;
	VECTOR(struct build_id) build_id_by_path; /* indexed by the id in `strings` */

	const char *host_name;
	const char *kernel_release;
	const char *machine;
	uint32_t cpu_count;
	uint64_t last_sample_ns;     /* 0 if unknown */
	uint64_t realtime_offset_ns; /* CLOCK_REALTIME minus perf's clock; 0 if unknown */
	bool is_directory;	     /* the records are in other files */
};

void perf_header_deinit(struct perf_header *header);

/* These return false if their input is malformed or past a limit. */
[[nodiscard]] bool perf_header_add_event(struct perf_header *header, struct reader attributes,
					 struct reader ids);
[[nodiscard]] bool perf_header_add_feature(struct perf_header *header, uint64_t feature,
					   struct reader content);
/* `body` follows a record header that has the flags `misc`. */
[[nodiscard]] bool perf_header_add_build_id(struct perf_header *header, uint16_t misc,
					    struct reader body);

/* Whether perf_header_add_feature() reads that feature. */
bool perf_header_uses_feature(uint64_t feature);
/* Returns nullptr for an unknown id. perf gives the records that it synthesizes id 0. */
const struct perf_event *perf_header_find_event(const struct perf_header *header, uint64_t id);
/* The size of the result is 0 if there is none. */
struct build_id perf_header_find_build_id(const struct perf_header *header, const char *path);

/* Gives each sampled event a type. `event_name` is that of the first. `header` owns the strings. */
[[nodiscard]] struct error *perf_header_select_types(struct perf_header *header,
						     struct sample_types *types,
						     const char **event_name);
