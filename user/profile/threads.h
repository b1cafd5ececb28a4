/* Maps a thread to its process, and identifies a thread across renames. */
#pragma once

#include "profile/profile.h"

static inline const struct process *thread_get_process(const struct profile *profile, thread_id id)
{
	return profile_get_process(profile, profile_get_thread(profile, id)->process);
}

/* Stable across thread renames and profile_clear(). Hashed as bytes. */
struct task_key {
	uint64_t start_ns; /* of the process */
	uint32_t pid;
	uint32_t tid; /* 0 identifies the process */
};

static inline struct task_key process_get_task_key(const struct process *process)
{
	return (struct task_key){process->start_ns, process->pid};
}

static inline struct task_key thread_get_task_key(const struct profile *profile, thread_id id)
{
	struct task_key key = process_get_task_key(thread_get_process(profile, id));

	key.tid = profile_get_thread(profile, id)->tid;
	return key;
}
