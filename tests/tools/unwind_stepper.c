/*
 * unwind_stepper PROGRAM [ARGUMENT...]
 *
 * Single-steps a program from exec to exit, unwinds at every instruction, and compares the result
 * with a shadow stack of the calls that it saw. Prints the counts as JSON, and each fault on
 * stderr. x86-64 hosts only.
 */
#include "live_code.h"

#ifdef __x86_64__

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

enum {
	RED_ZONE = 128,
	MAX_INSTRUCTION_SIZE = 15,
	MAX_WINDOW_SIZE = 1 << 16,
	CODE_SEGMENT_32 = 0x23,
	/* Instructions that longjmp and the C++ runtime need to switch frames. */
	TRANSIT_STEPS = 24,
	LANDING_STEPS = 3,
};

struct call {
	uint64_t return_address;
	uint64_t sp;	   /* the caller's */
	bool is_interrupt; /* by a signal */
};

enum fault_kind { WRONG_CALLER, FALSELY_COMPLETE, TRUNCATED, FAULT_KINDS };

static const char *const fault_names[] = {"wrong", "falsely_complete", "truncated"};

struct fault {
	uint64_t step;
	enum fault_kind kind;
	char *text;
};

struct task {
	pid_t tid;
	uint64_t initial_sp;
	uint64_t steps;
	uint64_t transit_end;
	struct user_regs_struct last;
	bool is_entering_handler;
	struct live_mapping stacks[2];
	VECTOR(struct call) calls;
	VECTOR(struct fault) faults;
};

struct stepper {
	struct live_code code;
	struct unwinder *unwinder;
	VECTOR(struct task) tasks;
	uint64_t in_transit;
	uint8_t copies[2][MAX_WINDOW_SIZE];
};

static size_t get_word_size(const struct user_regs_struct *regs)
{
	return regs->cs == CODE_SEGMENT_32 ? 4 : 8;
}

static const struct call *get_top_call(const struct task *task)
{
	return task->calls.count ? &task->calls.items[task->calls.count - 1] : nullptr;
}

/* Drops the calls that a jump abandoned. During the jump, the stack is ambiguous. */
static void follow_jump(struct stepper *stepper, struct task *task, uint64_t sp)
{
	size_t depth = task->calls.count;

	while (get_top_call(task) && !get_top_call(task)->is_interrupt &&
	       get_top_call(task)->sp <= sp)
		task->calls.count--;
	if (task->calls.count == depth)
		return;
	task->transit_end = task->steps + LANDING_STEPS;
	while (task->faults.count &&
	       task->faults.items[task->faults.count - 1].step + TRANSIT_STEPS > task->steps) {
		free(task->faults.items[--task->faults.count].text);
		stepper->in_transit++;
	}
}

static void update_shadow(struct stepper *stepper, struct task *task,
			  const struct user_regs_struct *now)
{
	const struct user_regs_struct *last = &task->last;
	const struct call *top = get_top_call(task);
	uint64_t pushed = 0;

	live_read_memory(task->tid, now->rsp, get_word_size(now), &pushed);
	if (task->is_entering_handler) {
		vector_push(&task->calls, (struct call){last->rip, last->rsp, true});
		vector_push(&task->calls, (struct call){pushed, now->rsp + get_word_size(now)});
	} else if (now->rsp == last->rsp - get_word_size(now) && pushed != now->rip &&
		   pushed - last->rip - 1 < MAX_INSTRUCTION_SIZE) {
		vector_push(&task->calls, (struct call){pushed, last->rsp});
	} else if (top && now->rip == top->return_address && now->rsp >= top->sp) {
		task->calls.count--;
	} else if (now->rip - last->rip > MAX_INSTRUCTION_SIZE ||
		   now->rsp > last->rsp + get_word_size(now)) {
		follow_jump(stepper, task, now->rsp);
	}
	task->is_entering_handler = false;
}

static struct stack_window copy_stack(struct stepper *stepper, struct task *task, int index,
				      uint64_t sp)
{
	struct live_mapping *stack = &task->stacks[index];

	if (sp - RED_ZONE < stack->start || sp >= stack->end)
		live_find_mapping(task->tid, sp, stack);

	uint64_t start = MAX(sp - RED_ZONE, stack->start);
	uint64_t end =
		task->initial_sp - start < stack->end - start ? task->initial_sp + 64 : stack->end;
	size_t size = MIN(end - start, MAX_WINDOW_SIZE);

	return (struct stack_window){
		start, live_read_memory(task->tid, start, size, stepper->copies[index]),
		stepper->copies[index]};
}

static struct unwind_result unwind_task(struct stepper *stepper, struct task *task)
{
	const struct user_regs_struct *r = &task->last;
	uint64_t registers[] = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi,
				r->rbp, r->rsp, r->r8,	r->r9,	r->r10, r->r11,
				r->r12, r->r13, r->r14, r->r15, r->rip};
	struct stack_window windows[2] = {copy_stack(stepper, task, 0, r->rsp)};
	struct unwind_input input = {
		.arch = get_word_size(r) == 4 ? UNWIND_X86_32 : UNWIND_X86_64,
		.registers = registers,
		.in_system_call = task->steps > 1 && (int64_t)r->orig_rax >= 0,
		.initial_sp = task->initial_sp,
		.windows = windows,
		.window_count = 1,
	};

	vector_for_each(call, &task->calls)
		if (call->is_interrupt && input.window_count == 1)
			windows[input.window_count++] = copy_stack(stepper, task, 1, call->sp);
	return unwinder_run(stepper->unwinder, &input, &stepper->code.source);
}

/* The C++ runtime overwrites its own return address with the handler's. */
static bool is_overwritten(const struct task *task, const struct call *call)
{
	size_t size = get_word_size(&task->last);
	uint64_t stored = 0;

	live_read_memory(task->tid, call->sp - size, size, &stored);
	return !call->is_interrupt && stored != call->return_address;
}

static void check_stack(struct stepper *stepper, struct task *task)
{
	struct unwind_result result = unwind_task(stepper, task);
	size_t depth = task->calls.count + 1, matching_count = 1;

	for (; matching_count < MIN(result.count, depth); matching_count++) {
		const struct live_file *file = result.frames[matching_count].owner;
		uint64_t address = result.frames[matching_count].address + file->region.bias;

		if (task->calls.items[depth - 1 - matching_count].return_address - address > 1)
			break;
	}

	if (result.status == STACK_COMPLETE && matching_count == depth &&
	    matching_count == result.count)
		return;
	if (task->steps < task->transit_end ||
	    (matching_count < depth &&
	     is_overwritten(task, &task->calls.items[depth - 1 - matching_count]))) {
		stepper->in_transit++;
		return;
	}

	const struct unwound_frame *last = &result.frames[matching_count - 1];
	struct fault fault = {task->steps,
			      result.status == STACK_COMPLETE ? FALSELY_COMPLETE : TRUNCATED};

	if (matching_count < result.count)
		fault.kind = WRONG_CALLER;
	fault.text = alloc_printf("%s from %#" PRIx64 " after frame %zu of %zu, %s+%#" PRIx64
				  ", status %d",
				  fault_names[fault.kind], result.frames[0].address, matching_count,
				  depth, last->owner ? ((struct live_file *)last->owner)->path : "",
				  last->address, result.status);
	vector_push(&task->faults, fault);
}

static struct task *find_or_add_task(struct stepper *stepper, pid_t tid)
{
	vector_for_each(task, &stepper->tasks)
		if (task->tid == tid)
			return task;

	struct task *task = vector_get_or_extend(&stepper->tasks, stepper->tasks.count);

	task->tid = tid;
	return task;
}

static void handle_stop(struct stepper *stepper, pid_t tid, int status)
{
	struct task *task = find_or_add_task(stepper, tid);
	long signal =
		WSTOPSIG(status) == SIGTRAP || WSTOPSIG(status) == SIGSTOP ? 0 : WSTOPSIG(status);
	struct user_regs_struct now;

	if (ptrace(PTRACE_GETREGS, tid, nullptr, &now))
		return;
	if (task->steps++)
		update_shadow(stepper, task, &now);
	else
		task->initial_sp = now.rsp;
	task->last = now;
	check_stack(stepper, task);
	task->is_entering_handler = signal && signal != SIGCHLD;
	ptrace(PTRACE_SINGLESTEP, tid, nullptr, (void *)signal);
}

static void print_report(struct stepper *stepper, int exit_status)
{
	uint64_t steps = 0, counts[FAULT_KINDS] = {0};

	vector_for_each(task, &stepper->tasks) {
		steps += task->steps;
		vector_for_each(fault, &task->faults) {
			counts[fault->kind]++;
			fprintf(stderr, "%s\n", fault->text);
			free(fault->text);
		}
		vector_deinit(&task->faults);
		vector_deinit(&task->calls);
	}
	printf("{");
	for (int kind = 0; kind < FAULT_KINDS; kind++)
		printf("\"%s\": %" PRIu64 ", ", fault_names[kind], counts[kind]);
	printf("\"steps\": %" PRIu64 ", \"in_transit\": %" PRIu64
	       ", \"threads\": %zu, \"status\": %d}\n",
	       steps, stepper->in_transit, stepper->tasks.count, exit_status);
}

int main(int argc, char **argv)
{
	static struct stepper stepper;
	int status, exit_status = -1;

	if (argc < 2)
		errx(2, "usage: unwind_stepper PROGRAM [ARGUMENT...]");

	pid_t pid = fork();

	if (!pid) {
		ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
		execvp(argv[1], argv + 1);
		err(127, "%s", argv[1]);
	}
	stepper.code = live_code_make(pid);
	stepper.unwinder = unwinder_create();
	if (waitpid(pid, &status, 0) < 0 ||
	    ptrace(PTRACE_SETOPTIONS, pid, nullptr,
		   (void *)(PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL)))
		err(1, "cannot trace %s", argv[1]);
	for (pid_t tid = pid; tid > 0; tid = waitpid(-1, &status, __WALL)) {
		if (WIFSTOPPED(status))
			handle_stop(&stepper, tid, status);
		else if (tid == pid)
			exit_status = status;
	}
	print_report(&stepper, exit_status);
	vector_deinit(&stepper.tasks);
	unwinder_destroy(stepper.unwinder);
	live_code_release(&stepper.code);
	return 0;
}

#else

int main(void)
{
	errx(2, "unwind_stepper needs an x86-64 host");
}

#endif
