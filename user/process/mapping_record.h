/* An executable mapping, as perf or /proc reports it. */
#pragma once

#include <stdint.h>

#include "abi/record.h"
#include "elf/elf_file.h"

#define VDSO_NAME "[vdso]"

/* The kernel reports the build id or the inode. Zero the struct first: it is hashed as bytes. */
struct file_key {
	uint64_t device;
	uint64_t inode;
	uint64_t generation; /* 0 if unknown */
	/*
	 * Different files can share a build id. These fields distinguish most; 0 without a build
	 * id.
	 */
	uint64_t mapped_from;
	uint64_t mapped_size;
	uint64_t code_size; /* known only of the program that a process runs */
	/* Of an anonymous copy of the file's code, else 0. They make each copy's key unique. */
	uint64_t copy_address;
	uint64_t copy_time_ns;
	uint64_t copy_pid;
	struct build_id build_id;
	uint8_t unused[7];
};

struct mapping_record {
	struct record_header header;
	uint64_t start;
	uint64_t end;
	uint64_t file_offset;
	uint32_t tid;
	bool was_running;      /* read from /proc: it was mapped at some time before the header's */
	bool is_backdated;     /* the header's time is that of another process's mapping */
	bool is_needed;	       /* samples have been missing its file */
	uint8_t copy_attempts; /* consecutive comparisons of a copy in this range */
	struct file_key key;
	char path[]; /* as the process sees it; hashed together with the key */
};

static inline struct mapping_record *mapping_record_copy(const struct mapping_record *mapping)
{
	return alloc_copy(mapping, sizeof(*mapping) + strlen(mapping->path));
}

/* Returns a record for [start, end) of `anonymous`, as a copy of `file` from `file_offset`. */
static inline struct mapping_record *mapping_record_create_code_copy(
	const struct mapping_record *file, const struct mapping_record *anonymous, uint64_t start,
	uint64_t end, uint64_t file_offset)
{
	struct mapping_record *copy = mapping_record_copy(file);

	*copy = (struct mapping_record){.header = anonymous->header,
					.start = start,
					.end = end,
					.file_offset = file_offset,
					.tid = anonymous->tid,
					.was_running = anonymous->was_running,
					.key = file->key};
	copy->key.copy_address = start;
	copy->key.copy_time_ns = anonymous->header.time_ns;
	copy->key.copy_pid = anonymous->header.pid;
	return copy;
}

static inline bool mapping_record_has_file(const struct mapping_record *mapping)
{
	const char *path = mapping->path;

	return strcmp(path, VDSO_NAME) == 0 ||
	       (path[0] == '/' && path[1] != '/' && strcmp(path, "/dev/zero") != 0 &&
		strcmp(path, "/anon_hugepage") != 0);
}

/* Must be called after the other fields of `mapping` are set. */
static inline void mapping_record_normalize(struct mapping_record *mapping)
{
	static const char deleted[] = " (deleted)";
	size_t length = strlen(mapping->path);
	char *suffix = mapping->path + length - MIN(length, strlen(deleted));

	if (strcmp(suffix, deleted) == 0)
		*suffix = '\0';
	if (mapping->key.build_id.size) {
		mapping->key.mapped_from = mapping->file_offset;
		mapping->key.mapped_size = mapping->end - mapping->start;
	}
	/* The vDSO has no inode, and 32-bit programs have another one. */
	if (strcmp(mapping->path, VDSO_NAME) == 0)
		mapping->key.inode = mapping->start <= UINT32_MAX;
}
