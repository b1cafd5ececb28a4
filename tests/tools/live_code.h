/* A code_source over a running process that never unmaps code, for tools that test the unwinder. */
#pragma once

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/uio.h>

#include "exit_on_error.h"
#include "unwind/arch.h"

struct live_file {
	struct code_region region; /* region.owner points to this struct */
	struct elf_file *elf;
	struct cfi_table *table;
	char path[PATH_MAX];
};

struct live_code {
	struct code_source source;
	pid_t pid;
	VECTOR(struct live_file *) files;
};

struct live_mapping {
	uint64_t start, end, offset;
	char permissions[5];
	char path[PATH_MAX];
};

static inline const struct arch *get_file_arch(const struct elf_file *elf)
{
	if (elf->machine == EM_AARCH64)
		return &arch_arm64;
	return elf->is_64_bit ? &arch_x86_64 : &arch_x86_32;
}

static inline size_t live_read_memory(pid_t pid, uint64_t address, size_t size, void *out)
{
	struct iovec local = {out, size}, remote = {(void *)address, size};
	ssize_t bytes_read = process_vm_readv(pid, &local, 1, &remote, 1, 0);

	return MAX(bytes_read, 0);
}

static inline bool live_find_mapping(pid_t pid, uint64_t address, struct live_mapping *out)
{
	scoped(memory) char *path = alloc_printf("/proc/%d/maps", pid);
	scoped(stream) FILE *maps = fopen(path, "re");
	char line[PATH_MAX];

	while (maps && fgets(line, sizeof(line), maps)) {
		out->path[0] = '\0';
		sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %4000s", &out->start,
		       &out->end, out->permissions, &out->offset, out->path);
		if (address >= out->start && address < out->end)
			return true;
	}
	return false;
}

static inline void live_file_load(pid_t pid, const struct live_mapping *mapping,
				  struct live_file *file)
{
	size_t size = mapping->end - mapping->start;
	struct buffer image = {0};

	if (strcmp(mapping->path, "[vdso]") == 0) {
		live_read_memory(pid, mapping->start, size, buffer_extend(&image, size));
		exit_on_error(elf_file_open_image(&image, &file->elf));
	} else {
		exit_on_error(elf_file_open(open(mapping->path, O_RDONLY), &file->elf));
	}
	exit_on_error(cfi_table_create(file->elf, nullptr, &file->table));
	file->region.table = file->table;
	vector_for_each(segment, &file->elf->segments)
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
			file->region.bias = mapping->start - mapping->offset -
					    (segment->p_vaddr - segment->p_offset);
}

static inline enum lookup live_find_region(struct code_source *source, uint64_t address,
					   struct code_region *out)
{
	struct live_code *code = container_of(source, struct live_code, source);
	struct live_mapping mapping;

	vector_for_each(file, &code->files) {
		if (address >= (*file)->region.start && address < (*file)->region.end) {
			*out = (*file)->region;
			return LOOKUP_FOUND;
		}
	}
	if (!live_find_mapping(code->pid, address, &mapping) || mapping.permissions[2] != 'x')
		return LOOKUP_ABSENT;

	struct live_file *file = NEW(struct live_file);

	vector_push(&code->files, file);
	memcpy(file->path, mapping.path, sizeof(file->path));
	file->region = (struct code_region){.start = mapping.start,
					    .end = mapping.end,
					    .serial = code->files.count,
					    .owner = file};
	if (mapping.path[0])
		live_file_load(code->pid, &mapping, file);
	*out = file->region;
	return LOOKUP_FOUND;
}

static inline enum lookup live_read_code(struct code_source *source,
					 const struct code_region *region, uint64_t address,
					 size_t size, uint8_t *out)
{
	const struct live_file *file = region->owner;
	scoped(buffer) struct buffer bytes = {0};

	memset(out, 0, size);
	vector_for_each(segment, &file->elf->segments) {
		uint64_t first = MAX(address, segment->p_vaddr);
		uint64_t end = MIN(address + size, segment->p_vaddr + segment->p_filesz);

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) || first >= end)
			continue;
		exit_on_error(elf_file_read_at_address(file->elf, first, end - first, &bytes));
		memcpy(out + (first - address), bytes.data, bytes.size);
	}
	return LOOKUP_FOUND;
}

static inline struct live_code live_code_make(pid_t pid)
{
	return (struct live_code){{live_find_region, live_read_code}, pid};
}

static inline void live_code_release(struct live_code *code)
{
	vector_for_each(file, &code->files) {
		cfi_table_destroy((*file)->table);
		elf_file_destroy((*file)->elf);
		free(*file);
	}
	vector_deinit(&code->files);
}
