/*
 * Runs the pipeline on synthetic records, and logs the events that reach its sink.
 *
 * A test appends records with the add_*() functions and ends each batch with a poll. Every mapped
 * path opens the test program itself, so a frame is logged as its path. Opening SLOW_PATH blocks
 * until unblock_slow_file(). The log has a line for each event:
 *
 *   WEIGHT PROCESS_NAME FRAME;FRAME... [WAIT_KIND]
 *   lost COUNT weight=WEIGHT cause=ring|queue [cpu=CPU] [tid] [WAIT_KIND]
 *   flush until=MILLISECONDS
 */
#pragma once

#include <semaphore.h>

#include "../unit/unit.h"
#include "pipeline/pipeline.h"
#include "replay_source.h"

#define FAST_PATH "/fast"
#define SLOW_PATH "/slow"
#define SNAPSHOT_PATH "/snapshot"

constexpr uint32_t TARGET_PID = REPLAY_PID_BASE + 1;
constexpr uint32_t OTHER_PID = REPLAY_PID_BASE + 2;
constexpr uint64_t CODE_ADDRESS = 0x10000000;
constexpr uint64_t SLOW_CODE_ADDRESS = 0x30000000;
/* The source names every kernel address "kernel_function". */
constexpr uint64_t KERNEL_ADDRESS = 0xffffffffc0001000;

struct fixture {
	struct replay_source replay;
	struct process_access access;
	struct sink sink;
	struct profile *profile;
	struct intern_table diagnostics;
	struct pipeline *pipeline;
	sem_t slow_file;
	uint64_t now_ns; /* the time of the next records */
	struct batch_summary last_batch;
	/* Written by the output thread; read them after finish_pipeline(). */
	struct buffer log;
	uint64_t sample_count;
	uint64_t lost_count;
	enum stack_status last_status;
};

#define PIPELINE_TEST(name) cmocka_unit_test_setup_teardown(name, fixture_setup, fixture_teardown)

int fixture_setup(void **state);
int fixture_teardown(void **state);

/* Makes every /proc snapshot show SNAPSHOT_PATH at CODE_ADDRESS. By default they are empty. */
void enable_snapshots(struct fixture *fixture);
/*
 * Creates the pipeline. Then TARGET_PID runs "target", with FAST_PATH loaded at CODE_ADDRESS and
 * SLOW_PATH being opened at SLOW_CODE_ADDRESS, and the time is 1 ms. With `can_block`, SLOW_PATH
 * does not block.
 */
void start_pipeline(struct fixture *fixture, bool can_block);
/* Ends the batch at the current time, and processes it. */
void poll_batch(struct fixture *fixture);
/* Lets SLOW_PATH open, and waits until the deferred samples have been retried. */
void unblock_slow_file(struct fixture *fixture);
/* Reports the losses and sends a flush, as the recorder does. */
void flush_pipeline(struct fixture *fixture);
/* Polls the last batch, ends the recording and returns the log. */
const char *finish_pipeline(struct fixture *fixture);

struct record_header create_header(const struct fixture *fixture, enum record_kind kind,
				   uint32_t pid);
/* Appends a record that has only a header. */
void add_header_record(struct fixture *fixture, enum record_kind kind, uint32_t pid);
struct process_record *add_process_record(struct fixture *fixture, enum record_kind kind,
					  uint32_t pid, const char *name);
/* Appends the records of an exec that maps `path` at CODE_ADDRESS. */
void add_exec(struct fixture *fixture, uint32_t pid, const char *name, const char *path);
void add_mapping(struct fixture *fixture, uint32_t pid, uint64_t address, const char *path);
/* Returns an on-CPU sample with one frame, in the file that is mapped at `address`. */
struct replay_sample create_sample(const struct fixture *fixture, uint32_t pid, uint64_t address,
				   uint64_t weight);
void add_sample(struct fixture *fixture, uint32_t pid, uint64_t address, uint64_t weight);
