#include "pipeline/interner.h"

#include "pipeline/allocator_frames.h"
#include "pipeline/sample_labels.h"
#include "profile/command_line.h"

static process_id intern_process(struct interner *interner, struct process_metadata *metadata)
{
	struct profile *profile = interner->naming.profile;
	struct process process = metadata->numbers;

	if (metadata->id_generation != interner->naming.generation) {
		process.name = profile_add_string(profile, metadata->name);
		process.command_line = profile_add_command_line(
			profile, metadata->command_line.data, metadata->command_line.size,
			interner->has_full_command_lines);
		process.cgroup =
			profile_add_bytes(profile, metadata->cgroup.data, metadata->cgroup.size);
		metadata->id = profile_add_process(profile, &process);
		metadata->id_generation = interner->naming.generation;
		metadata->activities = 0;
	}
	return metadata->id;
}

static thread_id intern_thread(struct interner *interner, const struct queued_sample *queued)
{
	struct profile *profile = interner->naming.profile;
	struct thread thread = {
		.process = intern_process(interner, queued->process),
		.tid = queued->tid,
		.name = queued->thread_name ? profile_add_string(profile, queued->thread_name) :
					      profile_add_bytes(profile, queued->comm,
								strnlen(queued->comm, COMM_SIZE)),
	};

	return profile_add_thread(profile, &thread);
}

static frame_id intern_frame(struct interner *interner, const struct unwound_frame *unwound)
{
	struct code_owner *owner = unwound->owner;

	if (!owner)
		return profile_add_marker(interner->naming.profile, "[unknown]");

	frame_id *id = id_cache_get_or_insert(&interner->frames, owner->serial, unwound->address);

	if (!*id) {
		struct frame frame = owner->describe(owner, unwound->address, &interner->naming);

		*id = profile_add_frame(interner->naming.profile, &frame);
	}
	return *id;
}

/* The kernel stack of each wait and wake ends in the scheduler and our BPF hook. */
static bool is_context_switch_frame(const struct profile *profile, frame_id id)
{
	const struct frame *frame = profile_get_frame(profile, id);
	const char *name = profile_get_string(profile, frame->name);

	return frame->kind == FRAME_KERNEL &&
	       (strstr(name, "bpf_") || strstr(name, "__traceiter_") || strstr(name, "schedule") ||
		strstr(name, "_switch") || strstr(name, "wake_up") ||
		strstr(name, "wake_function"));
}

/* Entries for frames near the leaf are rarely in the CPU cache. Prefetching overlaps the misses. */
static void prefetch_frames(const struct interner *interner, const struct queued *entry)
{
	enum { PREFETCH_FRAME_COUNT = 20 };

	for (size_t i = 0; i < MIN(entry->sample.frame_count, PREFETCH_FRAME_COUNT); i++) {
		const struct code_owner *owner = entry->frames[i].owner;

		if (owner)
			id_cache_prefetch(&interner->frames, owner->serial,
					  entry->frames[i].address);
	}
}

static stack_id intern_stack(struct interner *interner, const struct queued *entry)
{
	struct profile *profile = interner->naming.profile;
	size_t count = entry->sample.frame_count;
	size_t depth = 0;

	id_cache_reserve(&interner->frames, count);
	vector_reserve(&interner->stack, count + 1);
	prefetch_frames(interner, entry);
	if (stack_status_is_truncated(entry->sample.sample.status))
		interner->stack.items[depth++] = profile_add_marker(profile, TRUNCATED_FRAME_NAME);
	while (count--)
		interner->stack.items[depth++] = intern_frame(interner, &entry->frames[count]);
	while ((entry->sample.sample.wait || entry->sample.flags & SAMPLE_WAKE) && depth > 1 &&
	       is_context_switch_frame(profile, interner->stack.items[depth - 1]))
		depth--;
	while (entry->sample.flags & SAMPLE_ALLOCATION &&
	       depth > 1 + (size_t)stack_status_is_truncated(entry->sample.sample.status) &&
	       frame_is_in_allocator(profile, interner->stack.items[depth - 1]))
		depth--;
	return profile_add_stack(profile, interner->stack.items, depth);
}

static activities_id intern_activities(struct profile *profile, const struct queued *entry)
{
	const char *name = (const char *)(entry->frames + entry->sample.frame_count);

	if (!entry->sample.activity_bits)
		return 0;

	struct activities activities = {.bits = entry->sample.activity_bits};

	for (uint32_t bits = activities.bits; bits; bits &= bits - 1) {
		activities.names[__builtin_ctz(bits)] =
			profile_add_bytes(profile, name, strnlen(name, UNSPOOL_ACTIVITY_NAME_SIZE));
		name += UNSPOOL_ACTIVITY_NAME_SIZE;
	}
	return profile_add_activities(profile, &activities);
}

static label_set_id intern_labels(struct profile *profile, const struct queued *entry)
{
	const char *names = (const char *)(entry->frames + entry->sample.frame_count);
	size_t names_size =
		__builtin_popcount(entry->sample.activity_bits) * UNSPOOL_ACTIVITY_NAME_SIZE;

	return sample_labels_intern(profile,
				    reader_make(names + names_size, entry->sample.labels_size));
}

/* exit() in any thread starts the shutdown phase of the process, overriding an annotated phase. */
static void update_process_phase(struct interner *interner, const struct queued *entry,
				 stack_id stack)
{
	const struct queued_sample *queued = &entry->sample;
	struct process_metadata *metadata = queued->process;
	struct profile *profile = interner->naming.profile;
	enum phase inferred =
		phase_infer_from_stack(&interner->phases, profile, stack, queued->sample.status);

	/* A deferred sample can arrive after samples with later timestamps. */
	if (inferred == PHASE_SHUTDOWN)
		metadata->shutdown_ns =
			MIN(metadata->shutdown_ns ?: UINT64_MAX, queued->sample.time_ns);
	if (queued->flags & SAMPLE_IN_EXEC)
		inferred = PHASE_STARTUP;
	if (inferred == PHASE_SHUTDOWN)
		return;
	metadata->phase = queued->sample.phase ?: inferred ?: metadata->phase;
}

struct sample interner_add(struct interner *interner, const struct queued *entry)
{
	struct process_metadata *metadata = entry->sample.process;
	struct sample sample = entry->sample.sample;

	sample.thread = intern_thread(interner, &entry->sample);
	if (entry->sample.frame_count)
		sample.stack = intern_stack(interner, entry);
	if (entry->sample.labels_size)
		sample.labels = intern_labels(interner->naming.profile, entry);
	if (entry->sample.frame_count && !entry->sample.is_task) {
		metadata->activities = intern_activities(interner->naming.profile, entry);
		update_process_phase(interner, entry, sample.stack);
		/* A truncated user stack keeps its own status. */
		if (entry->sample.flags & SAMPLE_KERNEL_STACK_TRUNCATED &&
		    !stack_status_is_truncated(sample.status))
			sample.status = STACK_KERNEL_FRAME_LIMIT;
	}
	sample.activities = metadata->activities;

	bool has_shut_down = metadata->shutdown_ns && sample.time_ns >= metadata->shutdown_ns;

	sample.phase = has_shut_down ? PHASE_SHUTDOWN : (metadata->phase ?: PHASE_RUNNING);
	return sample;
}

size_t interner_get_memory(const struct interner *interner)
{
	return profile_get_memory(interner->naming.profile) +
	       id_cache_get_memory(&interner->frames);
}

void interner_clear_ids(struct interner *interner)
{
	id_cache_deinit(&interner->frames);
	phase_cache_deinit(&interner->phases);
	vector_deinit(&interner->stack);
	vector_deinit(&interner->naming.resolved_symbols);
	interner->naming.generation++;
}
