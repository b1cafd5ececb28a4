#include "process/copied_code.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/log.h"
#include "base/untrusted.h"
#include "process/memory.h"

constexpr uint64_t COMPARISON_CHUNK_SIZE = 64 << 10;

static bool is_chunk_equal(const struct elf_file *elf, const struct mapping_record *mapping,
			   uint64_t file_offset, size_t size)
{
	uint64_t address = mapping->start + (file_offset - mapping->file_offset);
	scoped(buffer) struct buffer expected = {0};
	scoped(memory) void *actual = alloc_resize(nullptr, 1, size);

	/* The thread that created the mapping may have exited. */
	return (process_memory_read(mapping->tid, address, actual, size) ||
		process_memory_read(mapping->header.pid, address, actual, size)) &&
	       !log_debug_error(elf_file_read(elf, file_offset, size, &expected)) &&
	       memcmp(expected.data, actual, size) == 0;
}

/* Compares at most `max_size` bytes of each executable segment. False if there are none. */
static bool is_code_equal(const struct elf_file *elf, const struct mapping_record *mapping,
			  uint64_t max_size)
{
	bool has_code = false;

	vector_for_each(segment, &elf->segments) {
		uint64_t start = MAX(segment->p_offset, mapping->file_offset);
		uint64_t end = MIN(segment->p_offset + segment->p_filesz,
				   mapping->file_offset + (mapping->end - mapping->start));

		if (!elf_segment_is_executable(segment) || start >= end)
			continue;
		end = start + MIN(end - start, max_size);
		for (uint64_t offset = start; offset < end; offset += COMPARISON_CHUNK_SIZE)
			if (!is_chunk_equal(elf, mapping, offset,
					    MIN(end - offset, COMPARISON_CHUNK_SIZE)))
				return false;
		has_code = true;
	}
	return has_code;
}

bool copied_code_matches_file(const struct elf_file *elf, const struct mapping_record *mapping)
{
	return is_code_equal(elf, mapping, UINT64_MAX);
}

static struct mapping_record *find_at_bias(const struct elf_file *elf, uint64_t bias,
					   const struct mapping_record *anonymous,
					   const struct mapping_record *segment_mapping)
{
	uint64_t page_mask = getpagesize() - 1;

	vector_for_each(segment, &elf->segments) {
		uint64_t address = bias + segment->p_vaddr;
		uint64_t start = MAX(anonymous->start, address & ~page_mask);
		uint64_t end =
			MIN(anonymous->end, (address + segment->p_filesz + page_mask) & ~page_mask);

		if (!elf_segment_is_executable(segment) || start >= end)
			continue;

		scoped(memory) struct mapping_record *copy =
			mapping_record_create_code_copy(segment_mapping, anonymous, start, end,
							segment->p_offset + (start - address));

		if (is_code_equal(elf, copy, COMPARISON_CHUNK_SIZE))
			return TAKE(copy);
	}
	return nullptr;
}

struct mapping_record *copied_code_find(const struct mapping_record *anonymous,
					const struct mapping_record *segment_mapping)
{
	scoped(memory) char *link =
		alloc_printf("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, segment_mapping->tid,
			     segment_mapping->start, segment_mapping->end);
	scoped(elf_file) struct elf_file *elf = nullptr;
	uint64_t offset = segment_mapping->file_offset;
	int fd = untrusted_open_proc_link(link);

	if (fd < 0 || log_debug_error(elf_file_open(fd, &elf)))
		return nullptr;
	/* Segments can share a page of the file, so each one that includes `offset` is tried. */
	vector_for_each(segment, &elf->segments) {
		if (segment->p_type != PT_LOAD || offset + getpagesize() <= segment->p_offset ||
		    offset >= segment->p_offset + segment->p_filesz)
			continue;

		uint64_t bias =
			segment_mapping->start - offset - (segment->p_vaddr - segment->p_offset);
		struct mapping_record *copy = find_at_bias(elf, bias, anonymous, segment_mapping);

		if (copy)
			return copy;
	}
	return nullptr;
}
