#include "pipeline/wait_builder.h"

#include "profile/profile_copy.h"

void wait_builder_add_wake(struct wait_builder *builder, const struct queued_sample *queued,
			   struct related waker)
{
	struct wake_entry *entry =
		wake_table_add(&builder->wakes, wake_make_key(queued->tid, queued->sample.time_ns));

	entry->waker = waker;
	entry->is_shared = queued->flags & SAMPLE_WAKE_IS_SHARED;
}

static struct wait_class classify_stack(struct wait_builder *builder, const struct sample *sample)
{
	struct cached_wait_class *cached =
		vector_get_or_extend(&builder->class_of_stack, sample->stack);

	if (cached->initial_kind != sample->wait)
		*cached = (struct cached_wait_class){
			sample->wait,
			wait_frames_classify(builder->profile, sample->stack, sample->wait)};
	return cached->result;
}

static void set_kind_and_lock(struct wait_builder *builder, const struct queued_sample *queued,
			      struct sample *sample)
{
	struct wait_class class = classify_stack(builder, sample);
	const char *name = class.lock_name;

	sample->wait = class.kind;
	if (!name && queued->lock.address && class.kind != WAIT_SLEEP) {
		lock_identity_format(&queued->lock, &builder->lock_name);
		name = buffer_get_string(&builder->lock_name);
	}
	if (!name)
		return;

	struct sample_label label = {.key = profile_add_string(builder->profile, LOCK_LABEL_KEY),
				     .text = profile_add_string(builder->profile, name)};

	sample->labels = profile_add_label_set(builder->profile, &label, 1);
}

static void set_waker(struct wait_builder *builder, struct waker_reference reference,
		      struct sample *sample)
{
	if (reference.kind != WAKER_THREAD) {
		sample->waker = reference.kind;
		return;
	}

	struct wake_entry *entry = wake_table_find(&builder->wakes, reference);

	if (!entry)
		return;
	sample->waker = WAKER_THREAD;
	sample->related = profile_add_related(builder->profile, &entry->waker);
	if (!entry->is_shared)
		wake_table_remove(&builder->wakes, entry);
}

static uint8_t convert_flags(uint32_t flags)
{
	return (flags & SAMPLE_WAIT_IS_EXACT ? WAIT_IS_EXACT : 0) |
	       (flags & SAMPLE_WAIT_WAS_SWEPT ? WAIT_HAS_EARLIER_SEGMENT : 0) |
	       (flags & SAMPLE_WAIT_IS_OPEN ? WAIT_HAS_LATER_SEGMENT : 0);
}

struct wait_parts wait_builder_complete(struct wait_builder *builder,
					const struct queued_sample *queued, struct sample sample)
{
	bool is_open = queued->flags & SAMPLE_WAIT_IS_OPEN;

	if (queued->flags & SAMPLE_WAIT_CONTINUES) {
		open_waits_continue(&builder->open_waits, queued->tid, !is_open, &sample);
	} else {
		if (sample.stack && sample.wait != WAIT_RUNNABLE)
			set_kind_and_lock(builder, queued, &sample);
		if (is_open)
			open_waits_begin(&builder->open_waits, queued->tid, &sample);
	}

	uint64_t runnable_ns = sample.wait == WAIT_RUNNABLE ? sample.weight : queued->runnable_ns;
	struct wait_parts parts = {sample, sample};

	parts.blocked.weight -= runnable_ns;
	parts.runnable.time_ns += parts.blocked.weight;
	parts.runnable.weight = runnable_ns;
	parts.runnable.wait = WAIT_RUNNABLE;
	parts.runnable.labels = 0;
	parts.runnable.wait_flags = convert_flags(queued->flags & SAMPLE_WAIT_IS_EXACT);

	/* If a sweep has reported all of the blocked time, the runnable part ends the wait. */
	struct sample *first = parts.blocked.weight ? &parts.blocked : &parts.runnable;

	first->wait_flags = convert_flags(queued->flags);
	set_waker(builder, queued->waker, first);
	/* A sweep found the thread woken, so only the runnable part is open. */
	if (is_open && runnable_ns && first == &parts.blocked) {
		parts.blocked.wait_flags &= ~WAIT_HAS_LATER_SEGMENT;
		parts.runnable.wait_flags = WAIT_IS_EXACT | WAIT_HAS_LATER_SEGMENT;
	}
	return parts;
}

void wait_builder_clear_profile(struct wait_builder *builder)
{
	struct profile *profile = builder->profile;
	struct profile old = *profile;

	*profile = (struct profile){};
	open_waits_move_to_profile(&builder->open_waits, &old, profile);
	for (struct wake_entry *entry = builder->wakes.entries; entry; entry = entry->hh.next)
		entry->waker = (struct related){
			profile_copy_thread(&old, entry->waker.thread, profile),
			profile_copy_stack(&old, entry->waker.stack, profile),
		};
	profile_clear(&old);
	vector_deinit(&builder->class_of_stack);
}

void wait_builder_deinit(struct wait_builder *builder)
{
	open_waits_deinit(&builder->open_waits);
	wake_table_deinit(&builder->wakes);
	vector_deinit(&builder->class_of_stack);
	buffer_release(&builder->lock_name);
}
