#include "pipeline_fixture.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <sys/auxv.h>

#include "base/clock.h"

constexpr uint64_t MAPPING_SIZE = 0x10000000;
constexpr uint64_t STACK_ADDRESS = 0x7000000000;
/* The sample that makes start_pipeline() load FAST_PATH is not logged. */
constexpr uint64_t WARM_UP_WEIGHT = UINT32_MAX;
/* DWARF register numbers. */
constexpr int SP_REGISTER = HOST_UNWIND_ARCH == UNWIND_ARM64 ? 31 : 7;
constexpr int PC_REGISTER = HOST_UNWIND_ARCH == UNWIND_ARM64 ? 32 : 16;

static struct error *open_file(const struct process_access *access,
			       const struct file_search *search, struct mapped_file *out)
{
	struct fixture *fixture = container_of(access, struct fixture, access);

	if (strcmp(search->mapping->path, SLOW_PATH) == 0) {
		sem_wait(&fixture->slow_file);
		sem_post(&fixture->slow_file);
	}
	return replay_open_elf("/proc/self/exe", out);
}

static void read_snapshot(const struct mapping_record *like, bool with_command_line,
			  struct snapshot *out)
{
	scoped(memory) char *line =
		alloc_printf("%" PRIx64 "-%" PRIx64 " r-xp 0 0:1 1 %s", CODE_ADDRESS,
			     CODE_ADDRESS + MAPPING_SIZE, SNAPSHOT_PATH);

	vector_push(&out->mappings, snapshot_parse_line(like, line));
}

static const char *format_kernel_address(const struct kernel_namer *namer, uint64_t address)
{
	return "kernel_function+0x0/0x100";
}

static void log_sample(struct fixture *fixture, const struct sample *sample)
{
	const struct profile *profile = fixture->profile;
	const struct thread *thread = profile_get_thread(profile, sample->thread);
	struct stack stack = profile_get_stack(profile, sample->stack);

	fixture->sample_count++;
	fixture->last_status = sample->status;
	buffer_printf(
		&fixture->log, "%" PRIu64 " %s", sample->weight,
		profile_get_string(profile, profile_get_process(profile, thread->process)->name));
	for (size_t i = 0; i < stack.depth; i++) {
		const struct frame *frame = profile_get_frame(profile, stack.frames[i]);
		string_id text = frame->kind == FRAME_NATIVE ?
					 profile_get_module(profile, frame->module)->path :
					 frame->name;

		buffer_append_char(&fixture->log, i ? ';' : ' ');
		buffer_append_string(&fixture->log, profile_get_string(profile, text));
	}

	struct stack waker =
		profile_get_stack(profile, profile_get_related(profile, sample->related)->stack);

	if (waker.depth)
		buffer_printf(&fixture->log, " waker=%s",
			      profile_get_string(
				      profile,
				      profile_get_module(
					      profile,
					      profile_get_frame(profile, waker.frames[0])->module)
					      ->path));
}

static void log_loss(struct fixture *fixture, const struct loss *loss)
{
	fixture->lost_count += loss->count;
	buffer_printf(&fixture->log, "lost %" PRIu64 " weight=%" PRIu64 " cause=%s", loss->count,
		      loss->weight, loss->cause == LOSS_RING_FULL ? "ring" : "queue");
	if (loss->cpu != CPU_UNKNOWN)
		buffer_printf(&fixture->log, " cpu=%u", loss->cpu);
	if (loss->thread)
		buffer_append_string(&fixture->log, " tid");
}

static struct error *log_event(struct sink *sink, const struct event *event)
{
	struct fixture *fixture = container_of(sink, struct fixture, sink);
	enum wait_kind wait = WAIT_NONE;

	if (event->kind == EVENT_SAMPLE && event->sample.weight != WARM_UP_WEIGHT) {
		log_sample(fixture, &event->sample);
		wait = event->sample.wait;
	} else if (event->kind == EVENT_LOSS) {
		log_loss(fixture, &event->loss);
		wait = event->loss.wait;
	} else if (event->kind == EVENT_FLUSH) {
		buffer_printf(&fixture->log, "flush until=%" PRIu64,
			      event->flushed_until_ns / NS_PER_MS);
	} else {
		return nullptr;
	}
	if (wait)
		buffer_printf(&fixture->log, " %s", wait_kind_get_name(wait));
	buffer_append_char(&fixture->log, '\n');
	return nullptr;
}

int fixture_setup(void **state)
{
	static const struct kernel_namer namer = {.format_address = format_kernel_address};
	struct fixture *fixture = NEW(struct fixture);

	replay_source_init(&fixture->replay);
	fixture->access.open_file = open_file;
	fixture->replay.source.process_access = &fixture->access;
	fixture->replay.source.kernel_namer = &namer;
	fixture->sink.accept = log_event;
	fixture->profile = profile_create();
	sem_init(&fixture->slow_file, 0, 0);
	*state = fixture;
	return 0;
}

int fixture_teardown(void **state)
{
	struct fixture *fixture = *state;

	if (fixture->pipeline)
		finish_pipeline(fixture);
	replay_source_deinit(&fixture->replay);
	profile_destroy(fixture->profile);
	intern_table_release(&fixture->diagnostics);
	buffer_release(&fixture->log);
	free(fixture);
	return 0;
}

void enable_snapshots(struct fixture *fixture)
{
	fixture->access.read_snapshot = read_snapshot;
}

void start_pipeline(struct fixture *fixture, bool can_block)
{
	static const struct recording recording;
	struct pipeline_options options = {
		.input = {.source = &fixture->replay.source,
			  .diagnostics = &fixture->diagnostics,
			  .command_pid = TARGET_PID},
		.profile = fixture->profile,
		.sink = &fixture->sink,
	};

	fixture->replay.source.can_block = can_block;
	if (can_block)
		sem_post(&fixture->slow_file);
	assert_no_error(pipeline_create(&options, &fixture->pipeline));
	pipeline_begin(fixture->pipeline, &recording);
	fixture->now_ns = NS_PER_MS;
	add_exec(fixture, TARGET_PID, "target", FAST_PATH);
	add_sample(fixture, TARGET_PID, CODE_ADDRESS, WARM_UP_WEIGHT);
	poll_batch(fixture);
	dispatcher_wait_for_io(fixture->pipeline->dispatcher);
	add_mapping(fixture, TARGET_PID, SLOW_CODE_ADDRESS, SLOW_PATH);
	poll_batch(fixture);
}

void poll_batch(struct fixture *fixture)
{
	replay_data_end_batch(&fixture->replay.data, fixture->now_ns);
	assert_no_error(pipeline_poll(fixture->pipeline, &fixture->last_batch));
}

void unblock_slow_file(struct fixture *fixture)
{
	sem_post(&fixture->slow_file);
	dispatcher_wait_for_io(fixture->pipeline->dispatcher);
}

void flush_pipeline(struct fixture *fixture)
{
	pipeline_flush(fixture->pipeline, dispatcher_report_losses(fixture->pipeline->dispatcher));
}

const char *finish_pipeline(struct fixture *fixture)
{
	poll_batch(fixture);
	pipeline_end(fixture->pipeline, fixture->now_ns);
	unblock_slow_file(fixture);

	struct pipeline *pipeline = TAKE(fixture->pipeline);

	assert_no_error(pipeline_finish(pipeline, &(uint64_t){}));
	pipeline_destroy(pipeline);
	return buffer_get_string(&fixture->log);
}

struct record_header create_header(const struct fixture *fixture, enum record_kind kind,
				   uint32_t pid)
{
	return (struct record_header){.kind = kind, .pid = pid, .time_ns = fixture->now_ns};
}

void add_header_record(struct fixture *fixture, enum record_kind kind, uint32_t pid)
{
	replay_data_add_record(&fixture->replay.data, create_header(fixture, kind, pid),
			       sizeof(struct record_header));
}

struct process_record *add_process_record(struct fixture *fixture, enum record_kind kind,
					  uint32_t pid, const char *name)
{
	return replay_data_add_process(&fixture->replay.data, create_header(fixture, kind, pid),
				       name);
}

void add_exec(struct fixture *fixture, uint32_t pid, const char *name, const char *path)
{
	add_header_record(fixture, RECORD_NEW_IMAGE, pid);
	add_mapping(fixture, pid, CODE_ADDRESS, path);
	add_process_record(fixture, RECORD_EXEC, pid, name);
}

void add_mapping(struct fixture *fixture, uint32_t pid, uint64_t address, const char *path)
{
	struct mapping_record fields = {
		.header = create_header(fixture, RECORD_MAPPING, pid),
		.start = address,
		.end = address + MAPPING_SIZE,
	};

	replay_data_add_mapping(&fixture->replay.data, &fields, path);
}

/* mold and lld place code at a file offset that differs from its ELF address. */
static uint64_t get_file_offset(uint64_t elf_address)
{
	const Elf64_Phdr *segments = (const Elf64_Phdr *)getauxval(AT_PHDR);

	for (size_t i = 0; i < getauxval(AT_PHNUM); i++)
		if (segments[i].p_type == PT_LOAD &&
		    elf_address - segments[i].p_vaddr < segments[i].p_filesz)
			return elf_address - segments[i].p_vaddr + segments[i].p_offset;
	abort();
}

struct replay_sample create_sample(const struct fixture *fixture, uint32_t pid, uint64_t address,
				   uint64_t weight)
{
	/* The entry point has no caller, so a stack with only this frame is complete. */
	uintptr_t entry = getauxval(AT_ENTRY);
	Dl_info program;

	dladdr((void *)entry, &program);
	return (struct replay_sample){
		.head = {.header = create_header(fixture, RECORD_SAMPLE, pid),
			 .weight = weight,
			 .tid = pid},
		.registers = {[SP_REGISTER] = STACK_ADDRESS,
			      [PC_REGISTER] =
				      address +
				      get_file_offset(entry - (uintptr_t)program.dli_fbase)},
		.initial_sp = STACK_ADDRESS,
		.window = {.address = STACK_ADDRESS, .size = 64},
	};
}

void add_sample(struct fixture *fixture, uint32_t pid, uint64_t address, uint64_t weight)
{
	struct replay_sample sample = create_sample(fixture, pid, address, weight);

	replay_data_add_sample(&fixture->replay.data, &sample);
}
