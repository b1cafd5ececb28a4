#include "source/bpf/sideband.h"

#include <limits.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "base/clock.h"
#include "process/mapping_record.h"
#include "source/bpf/perf_event.h"

struct perf_mmap2 {
	struct perf_event_header header;
	uint32_t pid;
	uint32_t tid;
	uint64_t address;
	uint64_t length;
	uint64_t file_offset;
	union {
		struct {
			uint32_t major;
			uint32_t minor;
			uint64_t inode;
			uint64_t generation;
		};
		struct {
			uint8_t build_id_size;
			uint8_t reserved[3];
			uint8_t build_id[20];
		};
	};
	uint32_t protection;
	uint32_t flags;
	char path[];
};

struct perf_comm {
	struct perf_event_header header;
	uint32_t pid;
};

struct perf_ksymbol {
	struct perf_event_header header;
	uint64_t address;
	uint32_t length;
	uint16_t type;
	uint16_t flags;
	char name[];
};

enum { LARGEST_RECORD = sizeof(struct perf_mmap2) + PATH_MAX + 64 };

struct error *sideband_open(struct sideband *sideband, int cpu, size_t size)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = CLOCK_BOOTTIME,
		.mmap = 1,
		.mmap2 = 1,
		.build_id = 1,
		.comm = 1,
		.comm_exec = 1,
		.ksymbol = 1,
		.watermark = 1,
		.wakeup_watermark = size / 8,
	};

	*sideband = (struct sideband){.fd = -1, .size = size, .last_time_ns = clock_get_time_ns()};
	TRY(perf_event_open_on_cpu(&attributes, cpu, &sideband->fd));

	void *mapped = mmap(nullptr, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED,
			    sideband->fd, 0);

	if (mapped == MAP_FAILED)
		return error_from_errno("cannot map a perf buffer (is `ulimit -l` too low?)");
	sideband->page = mapped;
	return nullptr;
}

void sideband_close(struct sideband *sideband)
{
	if (sideband->page)
		munmap(sideband->page, getpagesize() + sideband->size);
	fd_release(&sideband->fd);
	*sideband = (struct sideband){.fd = -1};
}

static void add_mapping(struct reorder_buffer *records, const struct perf_mmap2 *perf,
			uint64_t time_ns)
{
	struct record_header header = {
		.kind = RECORD_MAPPING, .pid = perf->pid, .time_ns = time_ns};
	size_t length = strlen(perf->path);
	struct mapping_record *mapping =
		reorder_buffer_add(records, header, sizeof(*mapping) + length + 1);

	mapping->tid = perf->tid;
	mapping->start = perf->address;
	mapping->end = perf->address + perf->length;
	mapping->file_offset = perf->file_offset;
	if (perf->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		mapping->key.build_id.size = MIN(perf->build_id_size, sizeof(perf->build_id));
		memcpy(mapping->key.build_id.bytes, perf->build_id, mapping->key.build_id.size);
	} else {
		mapping->key.device = makedev(perf->major, perf->minor);
		mapping->key.inode = perf->inode;
		mapping->key.generation = perf->generation;
	}
	memcpy(mapping->path, perf->path, length);
	mapping_record_normalize(mapping);
}

static void add_freed_code(struct reorder_buffer *records, const struct perf_ksymbol *perf,
			   uint64_t time_ns)
{
	struct record_header header = {.kind = RECORD_KERNEL_CODE_FREED, .time_ns = time_ns};
	struct freed_code_record *freed = reorder_buffer_add(records, header, sizeof(*freed));

	freed->address = perf->address;
	freed->size = perf->length;
	memcpy(freed->name, perf->name, strnlen(perf->name, sizeof(freed->name) - 1));
}

static void add_record(struct reorder_buffer *records, const struct perf_event_header *perf,
		       uint64_t time_ns)
{
	struct record_header header = {.time_ns = time_ns};

	if (perf->type == PERF_RECORD_MMAP2) {
		add_mapping(records, (const void *)perf, time_ns);
	} else if (perf->type == PERF_RECORD_COMM && perf->misc & PERF_RECORD_MISC_COMM_EXEC) {
		header.kind = RECORD_NEW_IMAGE;
		header.pid = ((const struct perf_comm *)perf)->pid;
	} else if (perf->type == PERF_RECORD_KSYMBOL &&
		   ((const struct perf_ksymbol *)perf)->flags &
			   PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER) {
		add_freed_code(records, (const void *)perf, time_ns);
	}
	if (header.kind)
		reorder_buffer_add(records, header, sizeof(header));
}

uint64_t sideband_drain(struct sideband *sideband, struct reorder_buffer *records)
{
	struct perf_event_mmap_page *page = sideband->page;
	const uint8_t *data = (const uint8_t *)page + page->data_offset;
	uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
	uint64_t start = page->data_tail;
	uint64_t unwrapped[LARGEST_RECORD / sizeof(uint64_t) + 1];
	uint64_t lost_from_ns = 0;

	for (uint64_t tail = start; tail != head;) {
		size_t offset = tail & (sideband->size - 1);
		const struct perf_event_header *perf = (const void *)(data + offset);
		size_t size = perf->size;
		size_t before_end = sideband->size - offset;

		if (size > before_end) {
			memcpy(unwrapped, perf, before_end);
			memcpy((char *)unwrapped + before_end, data, size - before_end);
			perf = (const void *)unwrapped;
		}
		if (perf->type == PERF_RECORD_LOST && !lost_from_ns)
			lost_from_ns = sideband->last_time_ns;
		/* sample_id_all ends each record with its time. */
		sideband->last_time_ns = ((const uint64_t *)perf)[size / sizeof(uint64_t) - 1];
		add_record(records, perf, sideband->last_time_ns);
		tail += size;
	}
	__atomic_store_n(&page->data_tail, head, __ATOMIC_SEQ_CST);
	/*
	 * The kernel reports a loss only with the next record that fits, which may be too late. The
	 * buffer may also have filled up while it was being read.
	 */
	head = __atomic_load_n(&page->data_head, __ATOMIC_SEQ_CST);
	if (!lost_from_ns && head - start > sideband->size - LARGEST_RECORD)
		lost_from_ns = sideband->last_time_ns;
	return lost_from_ns;
}

bool sideband_has_records(const struct sideband *sideband)
{
	const struct perf_event_mmap_page *page = sideband->page;

	return page && __atomic_load_n(&page->data_head, __ATOMIC_RELAXED) != page->data_tail;
}
