/*
 * Replay data: a sequence of raw records, batch boundaries and loss counts in a buffer.
 *
 * It contains stack bytes, so only test programs link this code. Records have the layout of
 * abi/record.h, so a file is valid only for the build that wrote it, and none is committed.
 */
#pragma once

#include "abi/control.h"
#include "process/mapping_record.h"

/* The kernel's PID_MAX_LIMIT. Replayed pids are above it, so they never name a live process. */
constexpr uint32_t REPLAY_PID_BASE = 1 << 22;

enum replay_entry_kind : uint32_t {
	REPLAY_RECORD = 1, /* a struct record_header, and the rest of its record */
	REPLAY_BATCH_END,  /* the watermark, as a uint64_t */
	REPLAY_LOSS,	   /* struct replay_loss */
};

struct replay_entry {
	enum replay_entry_kind kind;
	uint32_t size; /* of the payload; a multiple of 8 */
	uint64_t payload[];
};

/* Samples that were dropped without a record. */
struct replay_loss {
	uint32_t cpu;
	uint32_t is_wait;
	struct loss_count increment;
};

/* The input from which a raw sample is encoded. Only `head` is required. */
struct replay_sample {
	struct sample_header head; /* its kind is set for it */
	uint64_t registers[SAMPLED_REGISTER_COUNT];
	uint64_t initial_sp;
	const uint64_t *kernel_stack; /* leaf first */
	size_t kernel_depth;
	struct section_header section; /* added, with a zeroed payload, if it has a type */
	struct window_record window;
	const void *window_bytes; /* nullptr for zeros */
};

/* Appends a record of `size` bytes that is zeroed after `header`. Valid until `data` changes. */
void *replay_data_add_record(struct buffer *data, struct record_header header, size_t size);
/* For RECORD_FORK, RECORD_EXEC and RECORD_JOIN. */
struct process_record *replay_data_add_process(struct buffer *data, struct record_header header,
					       const char *name);
/* Appends a RECORD_MAPPING of `path` with the header's pid and time, and the range of `fields`. */
void replay_data_add_mapping(struct buffer *data, const struct mapping_record *fields,
			     const char *path);
void replay_data_add_sample(struct buffer *data, const struct replay_sample *sample);
/* Appends a sample whose stack did not fit in the ring, or a later segment of a wait. */
void replay_data_add_sample_header(struct buffer *data, struct sample_header head);
void replay_data_add_loss(struct buffer *data, struct replay_loss loss);
void replay_data_end_batch(struct buffer *data, uint64_t watermark_ns);

/* Reads a file into `out`, and checks that it consists of complete entries and batches. */
[[nodiscard]] struct error *replay_data_load(const char *path, struct buffer *out);
[[nodiscard]] struct error *replay_data_save(const char *path, const struct buffer *data);
