#include "symbol/guarded_call.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

#include "base/buffer.h"
#include "base/clock.h"

constexpr size_t ARENA_SIZE = 4 << 20;
constexpr size_t SIGNAL_STACK_SIZE = 256 << 10;
/*
 * A call times out at its second timer tick; a valid name takes microseconds. Each timeout halves
 * the period, because a file may have many hostile names.
 */
constexpr long INITIAL_PERIOD_NS = 50 * NS_PER_MS;
constexpr long MIN_PERIOD_NS = NS_PER_MS;
/* Ignored by default, so a handler does not change how the process responds to other senders. */
constexpr int TIMEOUT_SIGNAL = SIGURG;

struct block_header {
	alignas(max_align_t) size_t size;
};

struct guard {
	char *arena; /* followed by the signal stack; nullptr until the thread's first call */
	size_t arena_used;
	timer_t timer;
	long period_ns;
	volatile sig_atomic_t tick_count; /* in the current call */
	volatile sig_atomic_t is_timer_armed;
	volatile sig_atomic_t is_active;
	sigjmp_buf abort_target;
};

static thread_local struct guard guard;
static pthread_key_t destructor_key;
static struct sigaction previous_fault_action;

void guarded_abort(void)
{
	guard.is_active = false;
	siglongjmp(guard.abort_target, 1);
}

void *guarded_malloc(size_t size)
{
	struct block_header *header = (void *)(guard.arena + guard.arena_used);

	if (size > ARENA_SIZE || guard.arena_used + sizeof(*header) + size > ARENA_SIZE)
		guarded_abort();
	header->size = size;
	guard.arena_used += sizeof(*header) + roundup(size, sizeof(*header));
	return header + 1;
}

void *guarded_realloc(void *block, size_t size)
{
	void *resized = guarded_malloc(size);

	if (block)
		memcpy(resized, block, MIN(size, ((struct block_header *)block)[-1].size));
	return resized;
}

void guarded_free(void *block)
{
}

static void set_timer(long period_ns)
{
	struct timespec period = {.tv_nsec = period_ns};

	guard.is_timer_armed = period_ns != 0;
	timer_settime(guard.timer, 0, &(struct itimerspec){period, period}, nullptr);
}

/*
 * Arming the timer costs as much as demangling, so it stays armed until it expires between calls.
 * The kernel checks CPU timers on return to user mode, so that interrupts no system call.
 */
static void handle_tick(int signal, siginfo_t *info, void *context)
{
	if (info->si_code != SI_TIMER || (guard.is_active && ++guard.tick_count < 2))
		return;
	set_timer(0);
	if (!guard.is_active)
		return;
	guard.period_ns = MAX(guard.period_ns / 2, MIN_PERIOD_NS);
	guarded_abort();
}

static void handle_fault(int signal, siginfo_t *info, void *context)
{
	bool is_from_kernel = info->si_code > 0;

	if (guard.is_active && is_from_kernel)
		guarded_abort();
	/* Any other fault recurs on return, under the previous action. */
	sigaction(signal, &previous_fault_action, nullptr);
	if (!is_from_kernel && raise(signal) != 0)
		__builtin_trap();
}

static void deinit_thread(void *arena)
{
	stack_t stack;

	if (sigaltstack(nullptr, &stack) == 0 && stack.ss_sp == guard.arena + ARENA_SIZE)
		sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, nullptr);
	timer_delete(guard.timer);
	munmap(arena, ARENA_SIZE + SIGNAL_STACK_SIZE);
}

static void init_process(void)
{
	/* With SA_NODEFER, a jump out of a handler has no signal mask to restore. */
	struct sigaction action = {.sa_sigaction = handle_tick,
				   .sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART | SA_ONSTACK};

	sigaction(TIMEOUT_SIGNAL, &action, nullptr);
	action.sa_sigaction = handle_fault;
	sigaction(SIGSEGV, &action, &previous_fault_action);
	pthread_key_create(&destructor_key, deinit_thread);
}

static bool init_thread(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	/* glibc has no sigev_notify_thread_id before 2.41. */
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
				 .sigev_signo = TIMEOUT_SIGNAL,
				 ._sigev_un._tid = gettid()};
	sigset_t signals;
	stack_t stack;

	pthread_once(&once, init_process);
	if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &guard.timer) != 0)
		return false;

	char *arena = mmap(nullptr, ARENA_SIZE + SIGNAL_STACK_SIZE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);

	if (arena == MAP_FAILED) {
		timer_delete(guard.timer);
		return false;
	}
	/* A stack overflow is handled on another stack. ASan has installed one already. */
	if (sigaltstack(nullptr, &stack) == 0 && (stack.ss_flags & SS_DISABLE))
		sigaltstack(&(stack_t){.ss_sp = arena + ARENA_SIZE, .ss_size = SIGNAL_STACK_SIZE},
			    nullptr);
	sigemptyset(&signals);
	sigaddset(&signals, TIMEOUT_SIGNAL);
	sigaddset(&signals, SIGSEGV);
	pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
	pthread_setspecific(destructor_key, arena);
	guard.arena = arena;
	guard.period_ns = INITIAL_PERIOD_NS;
	return true;
}

bool guarded_call(void (*function)(void *context), void *context)
{
	if (!guard.arena && !init_thread())
		return false;
	if (sigsetjmp(guard.abort_target, false))
		return false;
	guard.arena_used = 0;
	guard.tick_count = 0;
	guard.is_active = true;
	if (!guard.is_timer_armed)
		set_timer(guard.period_ns);
	function(context);
	guard.is_active = false;
	return true;
}
