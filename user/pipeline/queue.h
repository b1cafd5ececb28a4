/*
 * Carries completed samples and events from the drain thread to the output thread, in batches. It
 * is bounded in bytes: samples may be rejected, but no other entry is.
 */
#pragma once

#include "abi/record.h"
#include "pipeline/lock_identity.h"
#include "process/code_owner.h"
#include "unspool/annotation_state.h"
#include "unwind/unwinder.h"

/* A process's data for the output thread. The drain thread creates and retires it. */
struct process_metadata {
	struct process numbers; /* without its strings */
	char name[COMM_SIZE];
	struct buffer command_line;
	struct buffer cgroup;
	uint64_t exited_ns; /* set just before it is retired */
	/* Owned by the output thread: */
	process_id id;
	uint32_t id_generation;
	/* From the latest sample that had a stack: */
	enum phase phase;
	activities_id activities;
	uint64_t shutdown_ns;
};

enum queued_kind : uint32_t {
	QUEUED_SAMPLE,
	QUEUED_EVENT,
	QUEUED_OWNER_RETIRED,
	QUEUED_PROCESS_RETIRED
};

struct queued_sample {
	struct sample sample; /* no ids yet; `phase` is only the annotated one */
	struct process_metadata *process;
	uint32_t tid;
	uint32_t frame_count;	/* 0 if its stack was lost, or is in an earlier segment */
	uint32_t flags;		/* enum sample_flag */
	uint32_t activity_bits; /* their names follow the frames */
	uint32_t labels_size;	/* of a SECTION_LABELS payload, which follows those names */
	bool is_task;		/* the stack is a suspended task's, and not the thread's */
	uint64_t runnable_ns;	/* the last part of a wait's weight */
	struct waker_reference waker;
	struct lock_identity lock;
	char comm[COMM_SIZE];
	const char *thread_name; /* a runtime's longer form of `comm`, or nullptr */
};

struct queued {
	enum queued_kind kind;
	uint32_t size; /* in bytes, including `frames` and activity names */
	union {
		struct queued_sample sample;
		struct event event; /* must not refer to the profile's tables */
		struct code_owner *owner;
		struct process_metadata *process;
	};
	struct unwound_frame frames[]; /* leaf first, including kernel frames */
};

struct queue;

/* With `can_block`, a full queue blocks the drain thread, and no sample is rejected. */
struct queue *queue_create(bool can_block);
void queue_destroy(struct queue *queue);

/* For the drain thread. Returns an entry that is valid until the next call. */
struct queued *queue_push(struct queue *queue, enum queued_kind kind, size_t extra_size);
/* Returns false if the queue is full, so that the next sample must be rejected. */
bool queue_ensure_capacity(struct queue *queue);
/* Passes the pushed entries to the output thread if `urgent` is set or they fill a batch. */
void queue_publish(struct queue *queue, bool urgent);
void queue_close(struct queue *queue);

static inline void queue_push_event(struct queue *queue, struct event event)
{
	queue_push(queue, QUEUED_EVENT, 0)->event = event;
}

static inline void queue_retire_owner(struct queue *queue, struct code_owner *owner)
{
	queue_push(queue, QUEUED_OWNER_RETIRED, 0)->owner = owner;
}

/*
 * Replaces `batch` with the next one, which is empty if `timeout_ns` expires (0: no timeout).
 * Returns false once the queue is closed and empty.
 */
bool queue_take(struct queue *queue, uint64_t timeout_ns, struct buffer *batch);
