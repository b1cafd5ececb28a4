/* Decodes perf's samples, and converts them to the pipeline's records. */
#pragma once

#include "abi/record.h"
#include "source/perf_data/file.h"

/* Periods are clamped, so that a few corrupt ones cannot overflow a sum. */
constexpr uint64_t MAX_PERF_WEIGHT = (UINT64_C(1) << 48) - 1;
constexpr uint16_t PERF_CPU_UNKNOWN = UINT16_MAX;

enum perf_machine : uint8_t { PERF_MACHINE_X86, PERF_MACHINE_ARM64, PERF_MACHINE_OTHER };

/* The readers refer to the record. */
struct perf_sample {
	const struct perf_event *event; /* nullptr if its id is unknown */
	uint64_t ip;
	uint64_t time_ns;
	uint64_t period;
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;  /* or UINT32_MAX */
	uint16_t mode; /* PERF_RECORD_MISC_KERNEL and so on */
	uint64_t register_abi;
	struct reader counters; /* each has a value, an id and `counter_size` bytes in all */
	size_t counter_size;
	struct reader call_chain;
	struct reader registers;
	struct reader stack;
};

/* Returns false if the record is malformed. */
[[nodiscard]] bool perf_sample_parse(const struct perf_header *header,
				     const struct perf_record *record, struct perf_sample *out);
/* For any other record of the kernel. Sets `event`, and the time and task if it has them. */
void perf_sample_parse_trailer(const struct perf_header *header, const struct perf_record *record,
			       struct perf_sample *out);

/* Returns 0, or the key of a later record that has the user part of the call chain. */
uint64_t perf_sample_get_deferral_cookie(const struct perf_sample *sample);
/* Returns a new record, with an empty `comm`. Stores its size in `size`. */
struct sample_record *perf_sample_convert(const struct perf_sample *sample,
					  enum perf_machine machine, size_t *size);
/* Reallocates `record`, which has no user stack, with the addresses of a deferred call chain. */
struct sample_record *perf_sample_add_call_chain(struct sample_record *record,
						 struct reader addresses, size_t *size);
