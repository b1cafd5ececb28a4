#include "profile/wait_frames.h"

#include <fnmatch.h>

/* The kinds, as implied by the system call, that a rule may replace. */
enum {
	IF_FUTEX = 1U << WAIT_LOCK,
	IF_DESCRIPTOR = 1U << WAIT_NETWORK,
	IF_BLOCKED = IF_FUTEX | IF_DESCRIPTOR | 1U << WAIT_SLEEP | 1U << WAIT_OTHER,
};

/* Text members are fnmatch() patterns. */
struct wait_frame_rule {
	const char *function;
	unsigned replaced_kinds;
	enum wait_kind kind;
	const char *lock_name;	   /* replaces the futex, which is often the thread's own */
	const char *script;	   /* if set, only the innermost interpreted frame can match */
	const char *caller_module; /* the path of the function's caller */
};

/* The first match wins, so a lock comes before the condition variable that it is built on. */
static const struct wait_frame_rule rules[] = {
	/* CPython uses condition variables only for the GIL, so this also works without symbols. */
	{"take_gil*", IF_FUTEX, WAIT_LOCK, "GIL"},
	{"drop_gil*", IF_FUTEX, WAIT_LOCK, "GIL"},
	{"*pthread_cond_*wait*", IF_FUTEX, WAIT_LOCK, "GIL", .caller_module = "*/bin/python3*"},
	{"*pthread_cond_*wait*", IF_FUTEX, WAIT_LOCK, "GIL", .caller_module = "*/libpython3*"},
	{"*wait*", IF_FUTEX, WAIT_CONDITION, .script = "*/threading.py"},
	{"*join", IF_FUTEX, WAIT_CONDITION, .script = "*/threading.py"},
	{"_shutdown", IF_FUTEX, WAIT_CONDITION, .script = "*/threading.py"},
	{"_worker", IF_FUTEX, WAIT_CONDITION, .script = "*/futures/thread.py"},
	{"_queue_SimpleQueue_get*", IF_FUTEX, WAIT_CONDITION},

	/* From Ruby 3.3, a sleeping thread blocks in the same function as one without the GVL. */
	{"gvl_acquire_common*", IF_FUTEX, WAIT_LOCK, "GVL"},
	{"do_mutex_lock*", IF_FUTEX, WAIT_LOCK, "Mutex"},
	{"thread_sched_to_running*", IF_FUTEX, WAIT_LOCK, "GVL"},
	{"thread_sched_yield*", IF_FUTEX, WAIT_LOCK, "GVL"},
	{"native_sleep*", IF_FUTEX, WAIT_CONDITION},
	{"rb_sigwait_sleep", IF_DESCRIPTOR, WAIT_SLEEP},
	{"timer_thread_func", IF_DESCRIPTOR, WAIT_SLEEP},
	{"rb_threadptr_execute_interrupts*", IF_FUTEX, WAIT_LOCK, "GVL"},
	{"blocking_region_end*", IF_FUTEX, WAIT_LOCK, "GVL"},

	/* HotSpot */
	{"ObjectMonitor::[Ee]nter*", IF_FUTEX, WAIT_LOCK, "monitor"},
	{"ObjectMonitor::[Rr]eenter*", IF_FUTEX, WAIT_LOCK, "monitor"},
	{"PosixSemaphore::*wait*", IF_FUTEX, WAIT_CONDITION},
	{"JVM_Sleep*", IF_FUTEX, WAIT_SLEEP},
	{"java.util.concurrent.locks.*Lock*.lock*", IF_FUTEX, WAIT_LOCK, "Lock"},
	{"java.util.concurrent.locks.StampedLock.acquire*", IF_FUTEX, WAIT_LOCK, "StampedLock"},

	/* Go parks the threads that have no goroutine to run. */
	{"runtime.lock2", IF_FUTEX, WAIT_LOCK, "runtime.mutex"},
	{"runtime.note*sleep*", IF_FUTEX, WAIT_CONDITION},

	/* PostgreSQL waits for everything in epoll_wait(). */
	{"LWLockAcquire*", IF_BLOCKED, WAIT_LOCK, "LWLock"},
	{"LWLockWaitForVar", IF_BLOCKED, WAIT_LOCK, "LWLock"},
	{"XactLockTableWait", IF_DESCRIPTOR, WAIT_LOCK, "transaction"},
	{"LockTuple", IF_DESCRIPTOR, WAIT_LOCK, "tuple"},
	{"LockRelation*", IF_DESCRIPTOR, WAIT_LOCK, "relation"},
	{"ProcSleep", IF_BLOCKED, WAIT_LOCK},
	{"LockBufferForCleanup", IF_BLOCKED, WAIT_LOCK, "buffer pin"},
	{"WaitLatch", IF_DESCRIPTOR, WAIT_CONDITION},
	{"ConditionVariable*Sleep", IF_DESCRIPTOR, WAIT_CONDITION},

	/* A condition variable's waiter then locks the mutex again. */
	{"*pthread_mutex_cond_lock*", IF_FUTEX, WAIT_LOCK},
	{"*pthread_cond_*wait*", IF_FUTEX, WAIT_CONDITION},
	{"*pthread_*join*", IF_FUTEX, WAIT_CONDITION},
	{"*pthread_barrier_wait*", IF_FUTEX, WAIT_CONDITION},
	{"std::condition_variable::wait*", IF_FUTEX, WAIT_CONDITION},
	{"std::thread::join*", IF_FUTEX, WAIT_CONDITION},
	{"std::__atomic_futex_unsigned_base::*", IF_FUTEX, WAIT_CONDITION},
	{"*std::*::Condvar*::wait*", IF_FUTEX, WAIT_CONDITION},
	{"std::thread::*park*", IF_FUTEX, WAIT_CONDITION},
	{"parking_lot::condvar::*", IF_FUTEX, WAIT_CONDITION},
	{"absl::*CondVar::Wait*", IF_FUTEX, WAIT_CONDITION},
	{"uv_sem_wait", IF_FUTEX, WAIT_CONDITION},
};

static bool matches_pattern(const struct profile *profile, const char *pattern, string_id text)
{
	return !pattern || fnmatch(pattern, profile_get_string(profile, text), 0) == 0;
}

static bool matches_rule(const struct profile *profile, const struct wait_frame_rule *rule,
			 struct stack stack)
{
	size_t user_frame_count = 0;

	for (size_t i = stack.depth; i-- && user_frame_count < WAIT_FRAME_SEARCH_DEPTH;) {
		const struct frame *frame = profile_get_frame(profile, stack.frames[i]);
		const struct frame *caller =
			profile_get_frame(profile, i ? stack.frames[i - 1] : 0);

		if (frame->kind == FRAME_KERNEL)
			continue;
		if (matches_pattern(profile, rule->function, frame->name) &&
		    matches_pattern(profile, rule->script, frame->file) &&
		    matches_pattern(profile, rule->caller_module,
				    profile_get_module(profile, caller->module)->path))
			return true;
		if (rule->script && frame->kind == FRAME_INTERPRETED)
			break;
		user_frame_count++;
	}
	return false;
}

struct wait_class wait_frames_classify(const struct profile *profile, stack_id stack,
				       enum wait_kind kind)
{
	for (const struct wait_frame_rule *rule = rules; rule < rules + ARRAY_SIZE(rules); rule++)
		if (rule->replaced_kinds >> kind & 1 &&
		    matches_rule(profile, rule, profile_get_stack(profile, stack)))
			return (struct wait_class){rule->kind, rule->lock_name};
	return (struct wait_class){.kind = kind};
}

bool wait_frames_is_primitive(const char *function)
{
	static const char *const names[] = {
		"LockAcquire",	     "LockAcquireExtended", "LockRelease",   "LockReleaseAll",
		"LWLockAcquire",     "LWLockAcquireOrWait", "LWLockRelease", "WaitLatch",
		"WaitLatchOrSocket", "WaitEventSetWait",    "SetLatch",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(function, names[i]) == 0)
			return true;
	return false;
}

string_id wait_labels_find_lock(const struct profile *profile, label_set_id labels)
{
	struct label_set set = profile_get_label_set(profile, labels);

	for (size_t i = 0; i < set.count; i++)
		if (strcmp(profile_get_string(profile, set.labels[i].key), LOCK_LABEL_KEY) == 0)
			return set.labels[i].text;
	return 0;
}
