#include "source/bpf/heap_probes.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "abi/heap_interval.h"
#include "base/log.h"
#include "base/untrusted.h"
#include "source/bpf/command_files.h"
#include "source/bpf/feature_object.h"
#include "source/bpf/probe_resolver.h"

#include "heap.skel.h"

static const struct probe_request usdt_requests[] = {
	{.kind = PROBE_USDT,
	 .provider = "otel_memory",
	 .name = "alloc",
	 .tag = HEAP_PROBE_USDT_ALLOC},
	{.kind = PROBE_USDT,
	 .provider = "otel_memory",
	 .name = "free",
	 .tag = HEAP_PROBE_USDT_FREE},
	{.kind = PROBE_USDT,
	 .provider = "unspool_memory",
	 .name = "shrink",
	 .tag = HEAP_PROBE_USDT_SHRINK},
};

/*
 * None of these throws or runs on a goroutine's stack, so return probes are safe. That excludes
 * operator new, which is observed where it calls malloc().
 */
static const struct probe_request function_requests[] = {
	{.name = "free", .tag = HEAP_PROBE_FREE},
	{.name = "malloc", .tag = HEAP_PROBE_MALLOC},
	{.name = "calloc", .tag = HEAP_PROBE_CALLOC},
	{.name = "realloc", .tag = HEAP_PROBE_REALLOC},
	{.name = "aligned_alloc", .tag = HEAP_PROBE_MEMALIGN},
	{.name = "memalign", .tag = HEAP_PROBE_MEMALIGN},
	{.name = "posix_memalign", .tag = HEAP_PROBE_POSIX_MEMALIGN},
};

bool command_has_static_allocator(const char *command)
{
	scoped(memory) char *path = command_find_executable(command);
	scoped(elf_file) struct elf_file *elf = nullptr;
	scoped(vector) probe_sites sites = {};
	int fd = path ? untrusted_open(AT_FDCWD, path) : -1;

	if (fd < 0 || log_debug_error(elf_file_open(fd, &elf)) ||
	    elf_file_find_segment(elf, PT_INTERP))
		return false;
	log_debug_error(probe_request_find_sites(
		&(struct probe_request){.name = "malloc"},
		&(struct probe_file){elf, path, &(struct debug_search){}}, &sites));
	return sites.count;
}

/* Probing every call is too slow for a whole cgroup or machine, so only named targets get it. */
static bool should_probe_allocator(const struct capture_options *options)
{
	const struct targets *targets = &options->targets;

	if (options->heap.preloads || targets->all || targets->cgroups.count)
		return false;
	vector_for_each(task, &targets->tasks)
		if (process_has_probe_site(task->tid ?: task->pid, &usdt_requests[0]))
			return false;
	return true;
}

static void announce_method(const struct capture_options *options, bool probes_allocator)
{
	const struct heap_options *heap = &options->heap;

	if (probes_allocator && options->command_pid)
		log_message(
			"%s is static, so every call of its allocator is probed; each takes 1 to "
			"5 microseconds longer, which can slow it 20 times or more",
			options->command_name);
	else if (probes_allocator)
		log_message(
			"every call of the allocator is probed; each takes 1 to 5 microseconds "
			"longer, which can slow a program 20 times or more; to avoid that, start "
			"it with LD_PRELOAD=%s",
			heap->library_path);
	else if (!heap->preloads && !options->targets.tasks.count)
		log_message(
			"--heap observes only the processes that have otel_memory probes; start "
			"them with LD_PRELOAD=%s",
			heap->library_path);
	if (!probes_allocator && !heap->preloads && heap->interval)
		log_message("warning: --heap-interval does not apply to processes that sample "
			    "themselves; start them with " HEAP_INTERVAL_VARIABLE "=BYTES");
}

static void add_request(const struct heap_bpf *bpf, struct probe_request request,
			bool reports_allocations, struct probe_set *probes)
{
	request.program_fd = bpf_program__fd(reports_allocations ? bpf->progs.on_allocation :
								   bpf->progs.on_change);
	request.arguments_map_fd = bpf_map__fd(bpf->maps.probe_arguments);
	probe_set_add(probes, &request);
}

static void add_function_requests(const struct heap_bpf *bpf, struct probe_set *probes)
{
	for (size_t i = 0; i < ARRAY_SIZE(function_requests); i++) {
		struct probe_request request = function_requests[i];

		/* Without free(), every block would appear to leak. */
		request.is_optional =
			request.tag != HEAP_PROBE_MALLOC && request.tag != HEAP_PROBE_FREE;
		request.kind = PROBE_FUNCTION;
		add_request(bpf, request, false, probes);
		request.kind = PROBE_URETPROBE;
		if (request.tag != HEAP_PROBE_FREE)
			add_request(bpf, request, true, probes);
	}
}

static void add_usdt_requests(const struct heap_bpf *bpf, const struct heap_options *options,
			      struct probe_set *probes)
{
	/* In reverse, so that no block is sampled before its free can be. */
	for (size_t i = ARRAY_SIZE(usdt_requests); i--;) {
		struct probe_request request = usdt_requests[i];

		request.file = options->preloads ? options->library_path : nullptr;
		request.is_optional = !options->preloads;
		add_request(bpf, request, request.tag == HEAP_PROBE_USDT_ALLOC, probes);
	}
}

struct error *heap_probes_create(const struct bpf_loader *core,
				 const struct capture_settings *settings,
				 const struct capture_options *options, struct probe_set *probes,
				 struct heap_bpf **out)
{
	struct heap_bpf *bpf = *out = heap_bpf__open();
	bool probes_allocator = should_probe_allocator(options);

	if (!bpf)
		return error_from_errno("cannot open BPF object heap");
	bpf->rodata->settings = *settings;
	bpf->rodata->settings.optional_readers = ~0U; /* attached probes cannot be reloaded */
	bpf->rodata->fixed_interval = options->heap.interval;
	bpf->rodata->probes_allocator = probes_allocator;
	bpf_map__set_max_entries(bpf->maps.probe_scratches,
				 libbpf_num_possible_cpus() * PROBE_SCRATCHES_PER_CPU);
	TRY(feature_object_load(bpf->obj, core));
	/* Loading the object without its skeleton leaves `bss` at the initial values. */
	if (mmap(bpf->bss, sizeof(*bpf->bss), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
		 bpf_map__fd(bpf->maps.bss), 0) == MAP_FAILED)
		return error_from_errno("cannot map the variables of BPF object heap");
	announce_method(options, probes_allocator);
	if (probes_allocator)
		add_function_requests(bpf, probes);
	else
		add_usdt_requests(bpf, &options->heap, probes);
	return nullptr;
}

void heap_probes_destroy(struct heap_bpf *bpf)
{
	heap_bpf__destroy(bpf);
}

int heap_probes_get_ring_fd(const struct heap_bpf *bpf)
{
	return bpf_map__fd(bpf->maps.heap_ring);
}

static uint64_t take_counter(__u64 *counter)
{
	return __atomic_exchange_n(counter, 0, __ATOMIC_ACQ_REL);
}

static void add_record(struct reorder_buffer *out, struct heap_record record, uint64_t time_ns)
{
	record.header = (struct record_header){.kind = RECORD_HEAP, .time_ns = time_ns};
	memcpy(reorder_buffer_add(out, record.header, sizeof(record)), &record, sizeof(record));
}

void heap_probes_take_losses(struct heap_bpf *bpf, uint64_t time_ns, struct reorder_buffer *out)
{
	struct heap_losses *losses = &bpf->bss->losses;
	uint64_t first_free_ns = take_counter(&losses->first_free_ns);
	uint64_t count = take_counter(&losses->allocation_count);
	struct heap_record lost_frees = {.type = HEAP_RECORD_LOST_FREES,
					 .first_lost_ns = first_free_ns};

	/* This batch may be the last, and frees may also have been lost since `time_ns`. */
	if (first_free_ns) {
		add_record(out, lost_frees, time_ns);
		add_record(out, lost_frees, clock_get_time_ns());
	}
	if (count)
		add_record(out,
			   (struct heap_record){.type = HEAP_RECORD_LOST_ALLOCATIONS,
						.lost_count = count,
						.lost_weight =
							take_counter(&losses->allocation_weight)},
			   time_ns);
}
