#include "source/bpf/programs.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/log.h"
#include "source/bpf/bpf_loader.h"
#include "source/bpf/call_timer.h"
#include "source/bpf/feature_object.h"
#include "source/bpf/heap_probes.h"
#include "source/bpf/native_command.h"
#include "source/bpf/off_cpu.h"
#include "source/bpf/perf_event.h"
#include "source/bpf/requirements.h"
#include "source/bpf/uprobe_sampler.h"

#include "core.skel.h"
#include "runtime.skel.h"
#include "tracepoint.skel.h"

struct programs {
	struct core_bpf *bpf;
	struct bpf_loader *loaded;
	/* Feature objects; nullptr unless opened. */
	struct runtime_bpf *runtime;
	struct tracepoint_bpf *tracepoint;
	struct uprobe_bpf *uprobe;
	struct latency_bpf *call_timer;
	struct off_cpu_bpf *off_cpu;
	struct off_cpu_bpf *_Atomic reloaded_off_cpu; /* the sweep thread reads this */
	VECTOR(struct off_cpu_bpf *) off_cpu_reloads; /* all are kept: a sweep may be using one */
	struct heap_bpf *heap;
	struct probe_set *probes;
	struct capture_settings settings;
	VECTOR(int) links;
	int search_link; /* one of those, or -1 */
	VECTOR(int) ring_fds;
	struct core_bpf__bss *variables;
	struct shared_state *shared;
	struct cpu_state *cpus;
	size_t cpus_size;
};

DEFINE_SCOPED(programs)

#define MAP_FD(programs, name) bpf_loader_get_map_fd((programs)->loaded, (programs)->bpf->maps.name)
#define PROGRAM_FD(programs, name) \
	bpf_loader_get_program_fd((programs)->loaded, (programs)->bpf->progs.name)

__attribute__((format(printf, 2, 0))) static int log_libbpf(enum libbpf_print_level level,
							    const char *format, va_list args)
{
	scoped(buffer) struct buffer text = {0};

	if (level == LIBBPF_DEBUG)
		return 0;
	buffer_vprintf(&text, format, args);
	log_debug_lines(buffer_get_string(&text));
	return 0;
}

static void fill_settings(const struct capture_options *options, const struct ring_plan *plan,
			  struct capture_settings *out)
{
	const struct targets *targets = &options->targets;
	uint64_t kernel_depth = options->kernel_stacks ? perf_event_read_max_stack_depth() : 0;

	*out = (struct capture_settings){
		.sample_interval_ns = NS_PER_SECOND / options->frequency,
		.min_event_stride = sampled_event_is_clock(&options->event) ?
					    0 :
					    capture_get_default_period(options),
		.cgroup_count = targets->cgroups.count,
		.cgroup_hierarchy = targets->cgroups.count ? targets->cgroups.items[0].hierarchy :
							     cgroup_find_main_hierarchy(),
		.all_processes = targets->all,
		.has_roots = targets->tasks.count > 0,
		.own_pid = getpid(),
		.records_waits = options->waits,
		.samples_clock = sampled_event_is_clock(&options->event),
		.max_stack_size = options->max_stack_size & ~7U,
		.ring_size = plan->ring_size,
		.cpus_per_ring = plan->cpus_per_ring,
		.rings_per_class = plan->rings_per_class,
		.ring_class_count = options->waits ? RING_CLASS_COUNT : 1,
		.max_kernel_depth = MIN(kernel_depth, MAX_KERNEL_DEPTH),
		.sampler_can_allocate = sampled_event_is_clock(&options->event),
		.command_lines = options->command_lines,
	};
}

/* Each program costs a few milliseconds to verify. */
static void choose_programs(struct core_bpf *bpf, const struct capture_options *options)
{
	bool is_traced = sampled_event_is_traced(&options->event);
	bool is_plain = sampled_event_is_clock(&options->event) && !options->waits &&
			!options->targets.all && !options->targets.cgroups.count;

	bpf_program__set_autoload(bpf->progs.on_plain_sample, is_plain);
	bpf_program__set_autoload(bpf->progs.on_sample, !is_plain && !is_traced);
	bpf_program__set_autoload(bpf->progs.submit_perf_sample, !is_traced);
	bpf_program__set_autoload(bpf->progs.find_targets, !options->command_pid);
	bpf_program__set_autoload(bpf->progs.on_cgroup_move, !options->command_pid);
	bpf_program__set_autoload(bpf->progs.on_cgroup_create, options->targets.cgroups.count);
}

static struct error *open_object(const struct capture_options *options,
				 const struct ring_plan *plan, struct core_bpf **out)
{
	struct core_bpf *bpf = core_bpf__open();

	*out = bpf;
	if (!bpf)
		return error_from_errno("cannot read the built-in BPF programs");
	bpf_map__set_max_entries(bpf->maps.roots, MAX(options->targets.tasks.count, 1));
	bpf_map__set_max_entries(bpf->maps.cpus, plan->cpu_count);
	bpf_map__set_max_entries(bpf->maps.additional_rings, plan->ring_count);
	if (plan->rings_per_class == 1)
		bpf_map__set_max_entries(bpf->maps.primary_ring, plan->ring_size);
	fill_settings(options, plan, &bpf->rodata->settings);
	bpf_map__set_max_entries(bpf->maps.sample_scratches,
				 plan->cpu_count * bpf->rodata->settings.ring_class_count);
	for (size_t i = 0; i < options->targets.cgroups.count; i++)
		bpf->rodata->target_cgroup_paths[i] = options->targets.cgroups.items[i].path;
	choose_programs(bpf, options);
	return nullptr;
}

/* Consumes err. Loads again with libbpf, which logs the verifier's output. */
static struct error *diagnose_load_failure(struct error *err, const struct capture_options *options,
					   const struct ring_plan *plan)
{
	struct core_bpf *bpf;
	struct error *cause =
		err->code == EPERM ?
			error_create(EPERM,
				     "the kernel does not let unspool load BPF programs; run "
				     "it as the host's root") :
			(requirements_check_features() ?: requirements_check_lockdown());

	if (!log_debug_error(open_object(options, plan, &bpf)))
		core_bpf__load(bpf);
	core_bpf__destroy(bpf);
	if (!cause)
		return err;
	error_destroy(err);
	return cause;
}

static struct error *create_rings(struct programs *programs, const struct ring_plan *plan)
{
	if (plan->rings_per_class == 1)
		vector_push(&programs->ring_fds,
			    fcntl(MAP_FD(programs, primary_ring), F_DUPFD_CLOEXEC, 0));
	for (uint32_t index = programs->ring_fds.count; index < plan->ring_count; index++) {
		int fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "sample_ring", 0, 0, plan->ring_size,
					nullptr);

		if (fd < 0)
			return error_from_errno("cannot create a ring buffer");
		vector_push(&programs->ring_fds, fd);
		if (bpf_map_update_elem(MAP_FD(programs, additional_rings), &index, &fd, 0))
			return error_from_errno("cannot register a ring buffer");
	}
	return nullptr;
}

static struct error *map_memory(int fd, size_t size, void *out)
{
	void *mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (mapped == MAP_FAILED)
		return error_from_errno("cannot map the BPF programs' memory");
	memcpy(out, &mapped, sizeof(mapped));
	return nullptr;
}

static struct error *attach_core_programs(struct programs *programs)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, programs->bpf->obj) {
		enum bpf_attach_type type = bpf_program__expected_attach_type(program);
		int fd = bpf_loader_get_program_fd(programs->loaded, program);

		if (fd < 0 || bpf_program__type(program) != BPF_PROG_TYPE_TRACING)
			continue;

		int link = bpf_link_create(fd, 0, type, nullptr);

		if (link < 0)
			return error_from_errno("cannot attach to %s",
						bpf_program__section_name(program));
		vector_push(&programs->links, link);
		if (program == programs->bpf->progs.find_targets)
			programs->search_link = link;
	}
	return nullptr;
}

static struct error *set_sampler_stage(struct programs *programs, uint32_t stage, int program_fd)
{
	if (bpf_map_update_elem(MAP_FD(programs, sampler_stages), &stage, &program_fd, BPF_ANY))
		return error_from_errno("cannot install stage %u of the BPF sampler", stage);
	return nullptr;
}

/* Can be called while sampling is on. */
static struct error *load_runtime_stage(struct programs *programs)
{
	struct runtime_bpf *bpf = programs->runtime = runtime_bpf__open();

	if (!bpf)
		return error_from_errno("cannot open BPF object runtime");
	bpf->rodata->settings = programs->settings;
	TRY(feature_object_load(bpf->obj, programs->loaded));
	return set_sampler_stage(programs, SAMPLER_STAGE_RUNTIMES,
				 bpf_program__fd(bpf->progs.add_runtimes));
}

static struct error *load_tracepoint_sampler(struct programs *programs)
{
	struct tracepoint_bpf *bpf = programs->tracepoint = tracepoint_bpf__open();

	if (!bpf)
		return error_from_errno("cannot open BPF object tracepoint");
	bpf->rodata->settings = programs->settings;
	return feature_object_load(bpf->obj, programs->loaded);
}

static struct error *load_sampler(struct programs *programs, const struct capture_options *options)
{
	if (options->event.type == PERF_TYPE_TRACEPOINT)
		return load_tracepoint_sampler(programs);
	if (options->event.type == EVENT_TYPE_PROBE)
		return uprobe_sampler_create(programs->loaded, &programs->settings, &options->event,
					     programs->probes, &programs->uprobe);
	TRY(set_sampler_stage(programs, SAMPLER_STAGE_FINISH,
			      PROGRAM_FD(programs, submit_perf_sample)));
	/* If a runtime appears anyway, programs_set_process() loads the stage. */
	if (options->command_name && command_is_native_only(options->command_name))
		return nullptr;
	return load_runtime_stage(programs);
}

static struct error *mark_command(struct programs *programs, pid_t pid)
{
	struct thread_state state = {.follow = FOLLOW_FROM_EXEC};
	scoped(fd) int pid_fd = (int)syscall(SYS_pidfd_open, pid, 0);

	if (pid_fd < 0 || bpf_map_update_elem(MAP_FD(programs, threads), &pid_fd, &state, 0))
		return error_from_errno("cannot follow the command");
	return nullptr;
}

/* One pass can miss a child of a parent that it had yet to mark; the caller makes a second. */
static struct error *mark_tasks(struct programs *programs, const struct targets *targets)
{
	scoped(reorder_buffer) struct reorder_buffer unused = {0};
	int roots = MAP_FD(programs, roots);

	vector_for_each(task, &targets->tasks) {
		uint32_t id = task->tid ?: task->pid;
		uint32_t follow = task->tid ? FOLLOW_THREAD : FOLLOW_PROCESS_TREE;

		if (bpf_map_update_elem(roots, &id, &follow, task->tid ? BPF_NOEXIST : BPF_ANY) &&
		    errno != EEXIST)
			return error_from_errno("cannot follow process %d", task->pid);
	}
	programs->variables->marking_roots = true;
	TRY(programs_find_targets(programs, 0, &unused));
	programs->variables->marking_roots = true; /* each search turns it off */
	return nullptr;
}

/* Call once on_cgroup_create is attached. An id that it has stored is at least as recent. */
static void mark_cgroups(struct programs *programs, const struct targets *targets)
{
	for (size_t i = 0; i < targets->cgroups.count; i++)
		__sync_bool_compare_and_swap(&programs->shared->target_cgroup_ids[i], 0,
					     cgroup_read_current_id(&targets->cgroups.items[i]));
}

struct error *programs_create(const struct capture_options *options, const struct ring_plan *plan,
			      struct programs **out)
{
	scoped(programs) struct programs *programs = NEW(struct programs);

	programs->search_link = -1;
	programs->probes = probe_set_create(options);
	libbpf_set_print(log_libbpf);
	TRY(open_object(options, plan, &programs->bpf));
	programs->settings = programs->bpf->rodata->settings;

	struct error *err = bpf_loader_run(programs->bpf->obj, &programs->loaded);

	if (err)
		return diagnose_load_failure(err, options, plan);
	TRY(create_rings(programs, plan));
	programs->cpus_size = plan->cpu_count * sizeof(struct cpu_state);
	TRY(map_memory(MAP_FD(programs, cpus), programs->cpus_size, &programs->cpus));
	TRY(map_memory(MAP_FD(programs, bss), sizeof(*programs->variables), &programs->variables));
	TRY(map_memory(MAP_FD(programs, data_shared), sizeof(*programs->shared),
		       &programs->shared));
	TRY(load_sampler(programs, options));
	if (bpf_prog_test_run_opts(PROGRAM_FD(programs, store_pid_namespace), nullptr))
		return error_from_errno("cannot find our pid namespace");
	programs_set_clock_period(programs, capture_get_default_period(options));
	TRY(attach_core_programs(programs));
	mark_cgroups(programs, &options->targets);
	if (options->waits)
		TRY(off_cpu_create(programs->loaded, &programs->settings, &programs->off_cpu));
	if (options->heap.is_enabled)
		TRY(heap_probes_create(programs->loaded, &programs->settings, options,
				       programs->probes, &programs->heap));
	if (options->timed_functions.count)
		TRY(call_timer_create(programs->loaded, &programs->settings,
				      &options->timed_functions, programs->probes,
				      &programs->call_timer));
	if (options->command_pid)
		TRY(mark_command(programs, options->command_pid));
	if (options->targets.tasks.count)
		TRY(mark_tasks(programs, &options->targets));
	programs->variables->are_forks_urgent = !probe_set_is_empty(programs->probes);
	*out = TAKE(programs);
	return nullptr;
}

void programs_destroy(struct programs *programs)
{
	if (!programs)
		return;
	probe_set_destroy(programs->probes);
	if (programs->cpus)
		munmap(programs->cpus, programs->cpus_size);
	vector_for_each(fd, &programs->ring_fds)
		close(*fd);
	free(programs->ring_fds.items);
	if (programs->variables)
		munmap(programs->variables, sizeof(*programs->variables));
	if (programs->shared)
		munmap(programs->shared, sizeof(*programs->shared));
	vector_for_each(off_cpu, &programs->off_cpu_reloads)
		off_cpu_destroy(*off_cpu);
	vector_deinit(&programs->off_cpu_reloads);
	off_cpu_destroy(programs->off_cpu);
	call_timer_destroy(programs->call_timer);
	uprobe_sampler_destroy(programs->uprobe);
	heap_probes_destroy(programs->heap);
	tracepoint_bpf__destroy(programs->tracepoint);
	runtime_bpf__destroy(programs->runtime);
	vector_for_each(fd, &programs->links)
		close(*fd);
	free(programs->links.items);
	bpf_loader_destroy(programs->loaded);
	core_bpf__destroy(programs->bpf);
	free(programs);
}

struct probe_set *programs_get_probe_set(const struct programs *programs)
{
	return programs->probes;
}

struct heap_bpf *programs_get_heap_probes(const struct programs *programs)
{
	return programs->heap;
}

int programs_get_sampler_fd(const struct programs *programs)
{
	if (programs->tracepoint)
		return bpf_program__fd(programs->tracepoint->progs.on_tracepoint);
	return MAX(PROGRAM_FD(programs, on_plain_sample), PROGRAM_FD(programs, on_sample));
}

void programs_set_sampling(struct programs *programs, bool on)
{
	programs->shared->sampling_since_ns = on ? clock_get_time_ns() : 0;
}

void programs_set_clock_period(struct programs *programs, uint64_t period_ns)
{
	programs->shared->clock_period_ns = period_ns;
}

/* Runs an iterator over all tasks, and appends its output to `out`. */
static struct error *run_task_iterator(int link, struct buffer *out)
{
	enum { READ_SIZE = 32768 };
	scoped(fd) int fd = bpf_iter_create(link);

	/* EAGAIN: the kernel yields after a million tasks. */
	for (ssize_t byte_count;
	     (byte_count = read(fd, buffer_reserve(out, READ_SIZE), READ_SIZE));) {
		if (byte_count < 0 && errno != EAGAIN)
			return error_from_errno("cannot list the running processes");
		out->size += MAX(byte_count, 0);
	}
	return nullptr;
}

bool programs_sweep_waits(struct programs *programs, uint64_t age_ns)
{
	scoped(buffer) struct buffer unused = {0};
	const struct off_cpu_bpf *reloaded = programs->reloaded_off_cpu;

	programs->shared->sweep_age_ns = age_ns;
	programs->shared->sweep_is_incomplete = false;
	log_debug_error(run_task_iterator(off_cpu_get_sweep_link_fd(reloaded ?: programs->off_cpu),
					  &unused));
	return !programs->shared->sweep_is_incomplete;
}

int programs_get_sample_ring_fd(const struct programs *programs, uint32_t index)
{
	return programs->ring_fds.items[index];
}

int programs_get_process_ring_fd(const struct programs *programs)
{
	return MAP_FD(programs, process_ring);
}

int programs_get_kernel_namer_fd(const struct programs *programs, const char **response)
{
	*response = programs->variables->kernel_name;
	return PROGRAM_FD(programs, name_kernel_address);
}

struct error *programs_find_targets(struct programs *programs, uint64_t time_ns,
				    struct reorder_buffer *records)
{
	scoped(buffer) struct buffer found = {0};

	if (programs->search_link >= 0)
		TRY(run_task_iterator(programs->search_link, &found));
	programs->variables->marking_roots = false;
	for (size_t i = 0; i < found.size / sizeof(struct process_record); i++) {
		struct process_record *record = (struct process_record *)found.data + i;

		record->header.time_ns = time_ns;
		memcpy(reorder_buffer_add(records, record->header, sizeof(*record)), record,
		       sizeof(*record));
	}
	return nullptr;
}

struct error *programs_register_joined_threads(struct programs *programs)
{
	scoped(buffer) struct buffer unused = {};

	if (!__atomic_exchange_n(&programs->variables->has_unregistered_threads, 0,
				 __ATOMIC_RELAXED))
		return nullptr;
	return run_task_iterator(programs->search_link, &unused);
}

uint64_t programs_take_process_loss(struct programs *programs)
{
	return __atomic_exchange_n(&programs->variables->process_record_lost_ns, 0,
				   __ATOMIC_RELAXED);
}

uint64_t programs_take_cpu_arrival(struct programs *programs, uint32_t cpu)
{
	return __atomic_exchange_n(&programs->cpus[cpu].came_online_ns, 0, __ATOMIC_RELAXED);
}

const struct cpu_state *programs_get_cpu_state(const struct programs *programs, uint32_t cpu)
{
	return &programs->cpus[cpu];
}

/* Reloads the programs that read runtimes, so that they include `readers` too. */
static struct error *add_optional_readers(struct programs *programs, uint32_t readers)
{
	struct runtime_bpf *previous_stage = programs->runtime;
	struct off_cpu_bpf *off_cpu = nullptr;

	programs->settings.optional_readers |= readers;
	if (!programs->tracepoint && !programs->uprobe) {
		struct error *err = load_runtime_stage(programs);

		runtime_bpf__destroy(previous_stage);
		TRY(err);
	}
	if (!programs->off_cpu)
		return nullptr;

	struct off_cpu_bpf *reloaded = programs->reloaded_off_cpu;

	TRY(off_cpu_reload_samplers(programs->loaded, &programs->settings,
				    reloaded ?: programs->off_cpu, &off_cpu));
	vector_push(&programs->off_cpu_reloads, off_cpu);
	programs->reloaded_off_cpu = off_cpu;
	return nullptr;
}

static struct error *load_programs_for_process(struct programs *programs,
					       const struct process_settings *settings)
{
	uint32_t readers = process_settings_get_optional_readers(settings);

	if (readers & ~programs->settings.optional_readers)
		return add_optional_readers(programs, readers);
	if (!programs->runtime && !programs->tracepoint && !programs->uprobe &&
	    process_settings_need_runtime_stage(settings))
		return load_runtime_stage(programs);
	return nullptr;
}

void programs_set_process(struct programs *programs, uint32_t pid,
			  const struct process_settings *settings)
{
	struct error *err = load_programs_for_process(programs, settings);

	if (err)
		log_message("cannot read the runtime of process %u: %s", pid, err->message);
	error_destroy(err);
	if (bpf_map_update_elem(MAP_FD(programs, process_settings), &pid, settings, 0))
		log_debug("cannot store the settings of process %u: %s", pid, strerror(errno));
}

void programs_set_linked_stacks(struct programs *programs, uint32_t tid,
				const struct linked_stacks *stacks)
{
	if (bpf_map_update_elem(MAP_FD(programs, linked_stacks), &tid, stacks, 0))
		log_debug("cannot store the linked stacks of thread %u: %s", tid, strerror(errno));
}
