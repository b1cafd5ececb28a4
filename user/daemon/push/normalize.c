#include "daemon/push/normalize.h"

#include <ctype.h>

#include "base/buffer.h"

static constexpr size_t MAX_STACK_DEPTH = 1000;
static constexpr size_t ROOT_FRAME_COUNT = 200;
static constexpr size_t LEAF_FRAME_COUNT = MAX_STACK_DEPTH - ROOT_FRAME_COUNT - 1;

/* The result is owned by strings. */
static const char *intern_identifier(struct intern_table *strings, const char *name,
				     bool keeps_dots)
{
	scoped(buffer) struct buffer identifier = {};

	if (isdigit((unsigned char)*name))
		buffer_append_char(&identifier, '_');
	for (; *name; name++) {
		bool is_valid = isalnum((unsigned char)*name) || (keeps_dots && *name == '.');

		buffer_append_char(&identifier, is_valid ? *name : '_');
	}
	return intern_get_key(strings, intern_add(strings, identifier.data, identifier.size));
}

struct recording *normalize_recording(const struct recording *recording, bool keeps_dots)
{
	scoped(intern_table) struct intern_table strings = {};
	scoped(vector) VECTOR(struct label) labels = {};
	struct recording normalized = *recording;

	for (size_t i = 0; i < recording->label_count; i++) {
		struct label label = recording->labels[i];

		label.key = intern_identifier(&strings, label.key, keeps_dots);
		vector_push(&labels, label);
	}
	normalized.labels = labels.items;
	for (size_t i = 0; i < recording->types.count; i++)
		normalized.types.items[i].name =
			intern_identifier(&strings, recording->types.items[i].name, false);
	return recording_copy(&normalized);
}

static string_id mask_numbers(struct profile *profile, string_id name)
{
	scoped(buffer) struct buffer masked = {};

	for (const char *cursor = profile_get_string(profile, name); *cursor;) {
		size_t digit_count = strspn(cursor, "0123456789");

		buffer_append_char(&masked, digit_count ? '*' : *cursor);
		cursor += digit_count ?: 1;
	}
	return profile_add_bytes(profile, masked.data, masked.size);
}

thread_id normalize_thread(struct profile *profile, thread_id id)
{
	if (!id)
		return 0;

	const struct thread *thread = profile_get_thread(profile, id);
	const struct process *process = profile_get_process(profile, thread->process);
	/* Only kernel threads, such as kworker/3:1, have a '/' in their process name. */
	bool is_kernel_pool = strchr(profile_get_string(profile, process->name), '/');
	struct process merged_process = {
		.name = is_kernel_pool ? mask_numbers(profile, process->name) : process->name,
		.cgroup = process->cgroup,
	};
	struct thread merged_thread = {
		.process = profile_add_process(profile, &merged_process),
		.name = thread->name == process->name ? merged_process.name :
							mask_numbers(profile, thread->name),
	};

	return profile_add_thread(profile, &merged_thread);
}

stack_id normalize_stack(struct profile *profile, stack_id id)
{
	struct stack stack = profile_get_stack(profile, id);

	if (stack.depth <= MAX_STACK_DEPTH)
		return id;

	frame_id frames[MAX_STACK_DEPTH];

	memcpy(frames, stack.frames, ROOT_FRAME_COUNT * sizeof(*frames));
	frames[ROOT_FRAME_COUNT] = profile_add_marker(profile, "[frames omitted]");
	memcpy(frames + ROOT_FRAME_COUNT + 1, stack.frames + stack.depth - LEAF_FRAME_COUNT,
	       LEAF_FRAME_COUNT * sizeof(*frames));
	return profile_add_stack(profile, frames, MAX_STACK_DEPTH);
}
