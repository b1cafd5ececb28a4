#include "replay_source.h"

#include <fcntl.h>

struct error *replay_open_elf(const char *path, struct mapped_file *out)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	*out = (struct mapped_file){.root_fd = -1};
	return fd < 0 ? error_from_errno("cannot open %s", path) : elf_file_open(fd, &out->elf);
}

static struct error *open_file(const struct process_access *access,
			       const struct file_search *search, struct mapped_file *out)
{
	const struct mapping_record *mapping = search->mapping;

	/* This copies our own vDSO, which is the recorded one on the same kernel. */
	if (strcmp(mapping->path, VDSO_NAME) == 0)
		return mapped_file_open(search, out);
	return replay_open_elf(mapping->path, out);
}

static const char *format_no_address(const struct kernel_namer *namer, uint64_t address)
{
	return nullptr;
}

static struct loss_count *find_loss_total(struct record_source *source, uint32_t cpu, bool is_wait)
{
	return vector_get_or_extend(
		&container_of(source, struct replay_source, source)->loss_totals,
		2 * cpu + is_wait);
}

static struct loss_count get_loss_total(struct record_source *source, uint32_t cpu, bool is_wait)
{
	return *find_loss_total(source, cpu, is_wait);
}

static void apply_loss(struct record_source *source, const struct replay_loss *loss)
{
	struct loss_count *total = find_loss_total(source, loss->cpu, loss->is_wait);

	total->count += loss->increment.count;
	total->weight += loss->increment.weight;
	source->cpu_count = MAX(source->cpu_count, loss->cpu + 1);
}

static const struct replay_entry *get_entry(const struct replay_source *replay, size_t offset)
{
	return (const void *)(replay->data.data + offset);
}

/* As in the live source, the watermark is set before the first record of the batch is returned. */
static struct error *begin_batch(struct record_source *source)
{
	const struct replay_source *replay = container_of(source, struct replay_source, source);
	const struct replay_entry *entry;

	for (size_t offset = replay->offset; offset < replay->data.size;
	     offset += sizeof(*entry) + entry->size) {
		entry = get_entry(replay, offset);
		if (entry->kind == REPLAY_BATCH_END) {
			source->watermark_ns = entry->payload[0];
			return nullptr;
		}
	}
	return error_create(ENODATA, "the replay data has no complete batch after offset %zu",
			    replay->offset);
}

static const struct record_header *next_record(struct record_source *source, size_t *sample_size)
{
	struct replay_source *replay = container_of(source, struct replay_source, source);

	for (;;) {
		const struct replay_entry *entry = get_entry(replay, replay->offset);

		replay->offset += sizeof(*entry) + entry->size;
		switch (entry->kind) {
		case REPLAY_RECORD:
			*sample_size = entry->size;
			return (const void *)entry->payload;
		case REPLAY_LOSS:
			apply_loss(source, (const void *)entry->payload);
			break;
		case REPLAY_BATCH_END:
			return nullptr;
		}
	}
}

void replay_source_init(struct replay_source *replay)
{
	static const struct process_access access = {.open_file = open_file};
	static const struct kernel_namer namer = {.format_address = format_no_address};

	*replay = (struct replay_source){.source = {
						 .begin_batch = begin_batch,
						 .next_record = next_record,
						 .can_block = true,
						 .arch = HOST_UNWIND_ARCH,
						 .process_access = &access,
						 .kernel_namer = &namer,
						 .get_loss_total = get_loss_total,
					 }};
}

void replay_source_deinit(struct replay_source *replay)
{
	buffer_release(&replay->data);
	vector_deinit(&replay->loss_totals);
}
