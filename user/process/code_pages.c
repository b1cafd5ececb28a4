#include "process/code_pages.h"

#include "base/log.h"

enum { CHUNK_SIZE = 32 << 10, MAX_CHUNKS = 256 };

struct code_chunk {
	struct job job;
	struct binary *binary; /* a reference, while the job runs */
	uint64_t address;
	bool failed;
	uint8_t bytes[CHUNK_SIZE];
};

static void read_chunk(struct job *job)
{
	struct code_chunk *chunk = container_of(job, struct code_chunk, job);
	const struct elf_file *elf = chunk->binary->file.elf;
	scoped(buffer) struct buffer part = {0};

	vector_for_each(segment, &elf->segments) {
		uint64_t start = MAX(segment->p_vaddr, chunk->address);
		uint64_t end =
			MIN(segment->p_vaddr + segment->p_filesz, chunk->address + CHUNK_SIZE);

		if (!elf_segment_is_executable(segment) || start >= end)
			continue;
		chunk->failed = log_debug_error(elf_file_read(
			elf, segment->p_offset + (start - segment->p_vaddr), end - start, &part));
		if (chunk->failed)
			return;
		memcpy(chunk->bytes + (start - chunk->address), part.data, part.size);
	}
}

static void finish_chunk(struct job *job)
{
	binary_drop(TAKE(container_of(job, struct code_chunk, job)->binary));
}

static const struct code_chunk *find_or_request_chunk(struct code_pages *pages,
						      struct binary *binary,
						      struct io_worker_pool *io_worker_pool,
						      uint64_t address)
{
	vector_for_each(known, &pages->chunks)
		if ((*known)->address == address)
			return (*known)->binary ? nullptr : *known;

	struct code_chunk **slot = vector_get_or_extend(&pages->chunks, pages->next_victim);

	if (*slot && (*slot)->binary)
		return nullptr;
	pages->next_victim = (pages->next_victim + 1) % MAX_CHUNKS;
	free(*slot);
	*slot = NEW(struct code_chunk);
	(*slot)->job = (struct job){.run = read_chunk, .done = finish_chunk};
	(*slot)->binary = binary_hold(binary);
	(*slot)->address = address;
	io_worker_pool_submit(io_worker_pool, &(*slot)->job);
	return nullptr;
}

enum lookup code_pages_read(struct code_pages *pages, struct binary *binary,
			    struct io_worker_pool *io_worker_pool, uint64_t address, size_t size,
			    uint8_t *out)
{
	while (size) {
		size_t offset = address % CHUNK_SIZE;
		size_t part = MIN(size, CHUNK_SIZE - offset);
		const struct code_chunk *chunk =
			find_or_request_chunk(pages, binary, io_worker_pool, address - offset);

		if (!chunk)
			return LOOKUP_PENDING;
		if (chunk->failed)
			return LOOKUP_ABSENT;
		memcpy(out, chunk->bytes + offset, part);
		out += part;
		address += part;
		size -= part;
	}
	return LOOKUP_FOUND;
}

void code_pages_deinit(struct code_pages *pages)
{
	vector_for_each(chunk, &pages->chunks)
		free(*chunk);
	vector_deinit(&pages->chunks);
}
