/*
 * record_ptrace OUTPUT PROGRAM [ARGUMENT...]
 *
 * Runs a test program under ptrace, and saves replay data with a sample of its main thread at the
 * entry and at the exit of each system call. It needs no privilege, and no timer decides where the
 * samples fall.
 */
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "../tools/exit_on_error.h"
#include "base/clock.h"
#include "process/memory.h"
#include "process/snapshot.h"
#include "replay_data.h"

constexpr uint32_t REPLAYED_PID = REPLAY_PID_BASE + 1;
constexpr int SYSTEM_CALL_STOP = SIGTRAP | 0x80;
constexpr uint64_t SAMPLES_PER_BATCH = 16;
/* The argument count and pointers, which the entry code may pop. */
constexpr uint64_t ENTRY_FRAME_SIZE = 64;

struct tracer {
	pid_t pid;
	const char *name;
	uint64_t initial_sp;
	uint64_t time_ns;	  /* synthetic: each record advances it */
	struct snapshot snapshot; /* at the previous sample */
	struct buffer data;
};

static struct record_header create_header(struct tracer *tracer, enum record_kind kind)
{
	tracer->time_ns += NS_PER_US;
	return (struct record_header){
		.kind = kind, .pid = REPLAYED_PID, .time_ns = tracer->time_ns};
}

/* Fills `out` in DWARF's numbering, and returns the stack pointer. */
static uint64_t read_registers(pid_t pid, uint64_t out[SAMPLED_REGISTER_COUNT])
{
	struct user_regs_struct r;

	if (ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &(struct iovec){&r, sizeof(r)}))
		err(1, "cannot read the registers of process %d", pid);
#ifdef __aarch64__
	memcpy(out, &r, SAMPLED_REGISTER_COUNT * sizeof(*out));
	return r.sp;
#else
	uint64_t ordered[] = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
			      r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip};

	memcpy(out, ordered, sizeof(ordered));
	return r.rsp;
#endif
}

static bool contains_mapping(const struct snapshot *snapshot, const struct mapping_record *mapping)
{
	vector_for_each(known, &snapshot->mappings)
		if ((*known)->start == mapping->start && (*known)->end == mapping->end &&
		    strcmp((*known)->path, mapping->path) == 0)
			return true;
	return false;
}

static void add_new_mappings(struct tracer *tracer)
{
	struct mapping_record thread = {.header.pid = tracer->pid, .tid = tracer->pid};
	struct snapshot snapshot = {};

	snapshot_read(&thread, false, &snapshot);
	vector_for_each(mapping, &snapshot.mappings) {
		if (contains_mapping(&tracer->snapshot, *mapping))
			continue;
		(*mapping)->header = create_header(tracer, RECORD_MAPPING);
		replay_data_add_mapping(&tracer->data, *mapping, (*mapping)->path);
	}
	snapshot_deinit(&tracer->snapshot);
	tracer->snapshot = snapshot;
}

static void add_sample(struct tracer *tracer)
{
	scoped(buffer) struct buffer stack = {};
	struct replay_sample sample = {
		.head = {.header = create_header(tracer, RECORD_SAMPLE),
			 .weight = 1,
			 .tid = REPLAYED_PID,
			 .flags = SAMPLE_IN_SYSTEM_CALL},
		.initial_sp = tracer->initial_sp,
	};
	uint64_t sp = read_registers(tracer->pid, sample.registers);
	uint64_t size = tracer->initial_sp + ENTRY_FRAME_SIZE - sp;

	if (size > MAX_STACK_SIZE ||
	    !process_memory_read(tracer->pid, sp, buffer_extend(&stack, size), size))
		errx(1, "cannot read %zu bytes of stack at %#zx", size, sp);
	memcpy(sample.head.comm, tracer->name, strnlen(tracer->name, COMM_SIZE - 1));
	sample.window = (struct window_record){.address = sp, .size = size};
	sample.window_bytes = stack.data;
	replay_data_add_sample(&tracer->data, &sample);
}

static int wait_for_stop(pid_t pid)
{
	int status;

	if (waitpid(pid, &status, 0) < 0)
		err(1, "cannot wait for process %d", pid);
	return status;
}

/* Returns with the program stopped before its first instruction. */
static void start_program(struct tracer *tracer, char *const *arguments)
{
	tracer->pid = fork();
	if (!tracer->pid) {
		if (!ptrace(PTRACE_TRACEME, 0, nullptr, nullptr))
			execv(arguments[0], arguments);
		warn("cannot trace %s", arguments[0]);
		_exit(1);
	}
	if (tracer->pid < 0 || !WIFSTOPPED(wait_for_stop(tracer->pid)) ||
	    ptrace(PTRACE_SETOPTIONS, tracer->pid, nullptr,
		   PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL))
		errx(1, "cannot start %s", arguments[0]);
	tracer->name = basename(arguments[0]);
	tracer->initial_sp = read_registers(tracer->pid, (uint64_t[SAMPLED_REGISTER_COUNT]){});
	replay_data_add_process(&tracer->data, create_header(tracer, RECORD_FORK), "record_ptrace");
	replay_data_add_record(&tracer->data, create_header(tracer, RECORD_NEW_IMAGE),
			       sizeof(struct record_header));
	add_new_mappings(tracer);
	replay_data_add_process(&tracer->data, create_header(tracer, RECORD_EXEC), tracer->name);
}

/* Returns the wait status of the terminated program. */
static int trace_program(struct tracer *tracer)
{
	uint64_t sample_count = 0;
	long pending_signal = 0;

	for (;;) {
		ptrace(PTRACE_SYSCALL, tracer->pid, nullptr, pending_signal);

		int status = wait_for_stop(tracer->pid);

		if (!WIFSTOPPED(status))
			return status;
		pending_signal = WSTOPSIG(status) == SYSTEM_CALL_STOP ? 0 : WSTOPSIG(status);
		if (pending_signal)
			continue;
		add_new_mappings(tracer);
		add_sample(tracer);
		if (++sample_count % SAMPLES_PER_BATCH == 0)
			replay_data_end_batch(&tracer->data, tracer->time_ns);
	}
}

int main(int argc, char **argv)
{
	struct tracer tracer = {};

	if (argc < 3)
		errx(2, "usage: record_ptrace OUTPUT PROGRAM [ARGUMENT...]");
	start_program(&tracer, argv + 2);

	int status = trace_program(&tracer);

	if (status)
		errx(1, "%s: expected wait status 0, got %#x", argv[2], status);
	replay_data_add_record(&tracer.data, create_header(&tracer, RECORD_EXIT),
			       sizeof(struct record_header));
	replay_data_end_batch(&tracer.data, tracer.time_ns);
	exit_on_error(replay_data_save(argv[1], &tracer.data));
	snapshot_deinit(&tracer.snapshot);
	buffer_release(&tracer.data);
	return 0;
}
