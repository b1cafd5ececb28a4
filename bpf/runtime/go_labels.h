// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Copies a goroutine's pprof labels. A set is immutable, but may be freed after the sample. */
#pragma once

#include "abi/sample_labels.h"
#include "lib/sections.h"

enum {
	GO_BUCKET_SLOTS = 8,
	GO_MIN_USED_TOP_HASH = 5,
	GO_MAX_LABEL_OFFSET =
		MAX_LABELS_SIZE - sizeof(struct label_record) - 2 * MAX_LABEL_TEXT_SIZE,
};

struct go_string {
	__u64 address;
	__u64 size;
};

/* The prefix of runtime.hmap, and a bucket of a map[string]string, before Go 1.24. */
struct go_map {
	__u64 count;
	__u8 flags;
	__u8 log2_bucket_count;
	__u64 buckets;
};

struct go_bucket {
	__u8 top_hashes[GO_BUCKET_SLOTS];
	struct go_string keys[GO_BUCKET_SLOTS];
	struct go_string values[GO_BUCKET_SLOTS];
	__u64 overflow;
};

struct go_label_copy {
	struct go_map map;
	struct go_bucket bucket;
	struct go_string pair[2];
	__u64 set;
	__u64 entries; /* the slice's array, or the next bucket of the map's array */
	__u64 count;   /* of the pairs, or of the buckets that remain in that array */
	__u64 is_map;
	__u64 size; /* of the payload so far */
};

struct go_label_job {
	struct task_struct *remote;
	struct go_label_copy *copy;
	__u8 *payload;
};

/* Returns false after the last bucket. */
static __always_inline bool go_load_next_bucket(const struct go_label_job *job)
{
	struct go_label_copy *copy = job->copy;
	__u64 address = copy->bucket.overflow;

	if (!address && copy->count) {
		address = copy->entries;
		copy->entries += sizeof(copy->bucket);
		copy->count--;
	}
	return address && !read_user(job->remote, &copy->bucket, sizeof(copy->bucket), address);
}

static long go_copy_label(__u32 index, struct go_label_job *job)
{
	struct go_label_copy *copy = job->copy;
	__u64 slot = clamp_to_limit(index % GO_BUCKET_SLOTS, GO_BUCKET_SLOTS - 1);

	if (copy->size > GO_MAX_LABEL_OFFSET)
		return LOOP_BREAK;
	if (copy->is_map) {
		if (!slot && !go_load_next_bucket(job))
			return LOOP_BREAK;
		if (copy->bucket.top_hashes[slot] < GO_MIN_USED_TOP_HASH)
			return LOOP_CONTINUE;
		copy->pair[0] = copy->bucket.keys[slot];
		copy->pair[1] = copy->bucket.values[slot];
	} else if (index >= copy->count || read_user(job->remote, copy->pair, sizeof(copy->pair),
						     copy->entries + index * sizeof(copy->pair))) {
		return LOOP_BREAK;
	}

	struct label_record *label =
		(void *)(job->payload + clamp_to_limit(copy->size, GO_MAX_LABEL_OFFSET));
	__u8 *text = (__u8 *)(label + 1);
	__u64 key_size = clamp_to_limit(copy->pair[0].size, MAX_LABEL_TEXT_SIZE);
	__u64 value_size = clamp_to_limit(copy->pair[1].size, MAX_LABEL_TEXT_SIZE);

	*label = (struct label_record){key_size, value_size};
	if (!read_user(job->remote, text, key_size, copy->pair[0].address) &&
	    !read_user(job->remote, text + key_size, value_size, copy->pair[1].address))
		copy->size += sizeof(*label) + ((key_size + value_size + 7) & ~7ULL);
	return LOOP_CONTINUE;
}

static __always_inline void capture_go_labels(const struct sampled_task *sampled,
					      const struct go_settings *go, __u64 goroutine,
					      struct go_label_copy *copy)
{
	struct go_label_job job = {sampled->remote, copy,
				   reserve_section(sampled->scratch, MAX_LABELS_SIZE)};

	read_user(job.remote, &copy->set, sizeof(copy->set), goroutine + go->labels_offset);
	if (!job.payload || !copy->set)
		return;
	/* The set starts with a slice's address and length, or with a pointer to a map. */
	read_user(job.remote, &copy->entries, 2 * sizeof(__u64), copy->set);
	copy->is_map = go->labels_are_in_map;
	copy->size = copy->bucket.overflow = 0;
	if (copy->is_map) {
		read_user(job.remote, &copy->map, sizeof(copy->map), copy->entries);
		copy->entries = copy->map.buckets;
		copy->count = 1ULL << (copy->map.log2_bucket_count & 7);
	}
	bpf_loop(MAX_SAMPLE_LABELS * 4, go_copy_label, &job, 0);
	commit_section(sampled->scratch, job.payload,
		       (struct section_header){.type = SECTION_LABELS, .size = copy->size});
}
