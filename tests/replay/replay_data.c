#include "replay_data.h"

#include <fcntl.h>

#include "base/output.h"

static void *add_entry(struct buffer *data, enum replay_entry_kind kind, size_t size)
{
	size_t padded_size = roundup(size, sizeof(uint64_t));
	struct replay_entry *entry = buffer_extend(data, sizeof(*entry) + padded_size);

	*entry = (struct replay_entry){.kind = kind, .size = padded_size};
	return memset(entry->payload, 0, padded_size);
}

void *replay_data_add_record(struct buffer *data, struct record_header header, size_t size)
{
	return memcpy(add_entry(data, REPLAY_RECORD, size), &header, sizeof(header));
}

struct process_record *replay_data_add_process(struct buffer *data, struct record_header header,
					       const char *name)
{
	struct process_record *record = replay_data_add_record(data, header, sizeof(*record));

	record->tid = header.pid;
	record->start_ns = header.time_ns;
	memcpy(record->comm, name, strnlen(name, COMM_SIZE - 1));
	return record;
}

void replay_data_add_mapping(struct buffer *data, const struct mapping_record *fields,
			     const char *path)
{
	size_t path_size = strlen(path) + 1;
	struct mapping_record *record = add_entry(data, REPLAY_RECORD, sizeof(*record) + path_size);

	*record = (struct mapping_record){
		.header = fields->header,
		.start = fields->start,
		.end = fields->end,
		.file_offset = fields->file_offset,
		.tid = fields->header.pid,
	};
	record->header.kind = RECORD_MAPPING;
	memcpy(record->path, path, path_size);
	mapping_record_normalize(record);
}

void replay_data_add_sample(struct buffer *data, const struct replay_sample *sample)
{
	size_t kernel_size = sample->kernel_depth * sizeof(uint64_t);
	size_t sections_size =
		sample->section.type ? sizeof(sample->section) + sample->section.size : 0;
	size_t window_offset =
		kernel_size + sections_size + WINDOW_BITMAP_SIZE(sample->window.size);
	struct sample_record *record = add_entry(
		data, REPLAY_RECORD, sizeof(*record) + window_offset + sample->window.size);
	uint8_t *sections = (uint8_t *)(record + 1);

	record->head = sample->head;
	record->head.header.kind = RECORD_SAMPLE;
	record->kernel_depth = sample->kernel_depth;
	record->sections_size = sections_size;
	record->initial_sp = sample->initial_sp;
	memcpy(record->registers, sample->registers, sizeof(record->registers));
	if (kernel_size)
		memcpy(sections, sample->kernel_stack, kernel_size);
	if (sections_size)
		memcpy(sections + kernel_size, &sample->section, sizeof(sample->section));
	if (sample->window.size) {
		record->head.flags |= SAMPLE_HAS_USER_STATE;
		record->windows[record->window_count++] = sample->window;
	}
	if (sample->window_bytes)
		memcpy(sections + window_offset, sample->window_bytes, sample->window.size);
}

void replay_data_add_sample_header(struct buffer *data, struct sample_header head)
{
	head.header.kind = RECORD_SAMPLE;
	memcpy(add_entry(data, REPLAY_RECORD, sizeof(head)), &head, sizeof(head));
}

void replay_data_add_loss(struct buffer *data, struct replay_loss loss)
{
	memcpy(add_entry(data, REPLAY_LOSS, sizeof(loss)), &loss, sizeof(loss));
}

void replay_data_end_batch(struct buffer *data, uint64_t watermark_ns)
{
	*(uint64_t *)add_entry(data, REPLAY_BATCH_END, sizeof(watermark_ns)) = watermark_ns;
}

static struct error *check_entries(const char *path, const struct buffer *data)
{
	const struct replay_entry *entry = nullptr;

	for (size_t offset = 0; offset < data->size; offset += sizeof(*entry) + entry->size) {
		size_t remaining = data->size - offset;

		entry = (const void *)(data->data + offset);
		if (remaining < sizeof(*entry) || entry->size > remaining - sizeof(*entry) ||
		    entry->size % sizeof(uint64_t) || !entry->kind || entry->kind > REPLAY_LOSS)
			return error_create(EINVAL,
					    "%s: truncated or malformed entry at offset %zu", path,
					    offset);
	}
	if (!entry || entry->kind != REPLAY_BATCH_END)
		return error_create(EINVAL, "%s: expected the end of a batch at offset %zu", path,
				    data->size);
	return nullptr;
}

struct error *replay_data_load(const char *path, struct buffer *out)
{
	constexpr size_t CHUNK_SIZE = 1 << 16;
	scoped(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t count = -1;

	while (fd >= 0 && (count = read(fd, buffer_reserve(out, CHUNK_SIZE), CHUNK_SIZE)) > 0)
		out->size += count;
	if (count < 0)
		return error_from_errno("cannot read %s", path);
	return check_entries(path, out);
}

struct error *replay_data_save(const char *path, const struct buffer *data)
{
	scoped(output) struct output *output = nullptr;

	TRY(output_create(path, &output));
	TRY(output_write(output, data->data, data->size));
	return output_publish(output);
}
