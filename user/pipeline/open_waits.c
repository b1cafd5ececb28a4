#include "pipeline/open_waits.h"

#include <errno.h>
#include <signal.h>

#include "base/hash.h"
#include "profile/profile_copy.h"

struct open_wait {
	uint32_t tid;
	stack_id stack;
	label_set_id labels;
	uint8_t status;
	uint8_t kind;
	bool had_exited; /* the thread, as of the last clear */
	UT_hash_handle hh;
};

static struct open_wait *find_wait(const struct open_waits *waits, uint32_t tid)
{
	struct open_wait *wait;

	HASH_FIND(hh, waits->by_tid, &tid, sizeof(tid), wait);
	return wait;
}

static void remove_wait(struct open_waits *waits, struct open_wait *wait)
{
	HASH_DEL(waits->by_tid, wait);
	free(wait);
}

void open_waits_begin(struct open_waits *waits, uint32_t tid, const struct sample *first)
{
	struct open_wait *wait = find_wait(waits, tid);

	if (!wait) {
		wait = NEW(struct open_wait);
		wait->tid = tid;
		HASH_ADD(hh, waits->by_tid, tid, sizeof(tid), wait);
	}
	wait->stack = first->stack;
	wait->labels = first->labels;
	wait->status = first->status;
	wait->kind = first->wait;
	wait->had_exited = false;
}

void open_waits_continue(struct open_waits *waits, uint32_t tid, bool is_last,
			 struct sample *segment)
{
	struct open_wait *wait = find_wait(waits, tid);

	if (!wait)
		return;
	segment->stack = wait->stack;
	segment->labels = wait->labels;
	segment->status = wait->status;
	if (segment->wait != WAIT_RUNNABLE)
		segment->wait = wait->kind;
	if (is_last)
		remove_wait(waits, wait);
}

void open_waits_move_to_profile(struct open_waits *waits, const struct profile *from,
				struct profile *to)
{
	for (struct open_wait *wait = waits->by_tid, *next; wait; wait = next) {
		next = wait->hh.next;
		/*
		 * A wait that ends during a pause has no last segment. Removal is delayed by one
		 * clear, because other segments may still be queued.
		 */
		if (wait->had_exited) {
			remove_wait(waits, wait);
			continue;
		}
		wait->had_exited = kill((pid_t)wait->tid, 0) && errno == ESRCH;
		wait->stack = profile_copy_stack(from, wait->stack, to);
		wait->labels = profile_copy_label_set(from, wait->labels, to);
	}
}

void open_waits_deinit(struct open_waits *waits)
{
	while (waits->by_tid)
		remove_wait(waits, waits->by_tid);
}
