#include "profile/profile_copy.h"

#include "profile/event.h"

static string_id copy_string(const struct profile *from, struct profile *to, string_id id)
{
	return profile_add_bytes(to, profile_get_string(from, id),
				 profile_get_string_size(from, id));
}

static void copy_lines(const struct profile *from, struct source_lines old, struct symbols address,
		       struct profile *to)
{
	scoped(vector) VECTOR(struct source_line) lines = {0};

	if (!old.count || profile_get_lines(to, address.module, address.address).count)
		return;
	for (size_t i = 0; i < old.count; i++)
		vector_push(&lines,
			    (struct source_line){copy_string(from, to, old.lines[i].function),
						 copy_string(from, to, old.lines[i].file),
						 old.lines[i].line});
	profile_set_lines(to, address.module, address.address,
			  (struct source_lines){lines.items, lines.count});
}

static frame_id copy_frame(const struct profile *from, frame_id id, struct profile *to)
{
	struct frame frame = *profile_get_frame(from, id);
	struct module module = *profile_get_module(from, frame.module);
	struct source_lines lines = profile_get_lines(from, frame.module, frame.address);

	module.path = copy_string(from, to, module.path);
	module.build_id = copy_string(from, to, module.build_id);
	frame.module = frame.module ? profile_add_module(to, &module) : 0;
	frame.name = copy_string(from, to, frame.name);
	frame.file = copy_string(from, to, frame.file);
	copy_lines(from, lines, (struct symbols){frame.module, frame.address}, to);
	return profile_add_frame(to, &frame);
}

stack_id profile_copy_stack(const struct profile *from, stack_id id, struct profile *to)
{
	scoped(vector) VECTOR(frame_id) frames = {};
	struct stack stack = profile_get_stack(from, id);

	for (size_t i = 0; i < stack.depth; i++)
		vector_push(&frames, copy_frame(from, stack.frames[i], to));
	return profile_add_stack(to, frames.items, frames.count);
}

thread_id profile_copy_thread(const struct profile *from, thread_id id, struct profile *to)
{
	struct thread thread = *profile_get_thread(from, id);
	struct process process = *profile_get_process(from, thread.process);

	process.name = copy_string(from, to, process.name);
	process.command_line = copy_string(from, to, process.command_line);
	process.cgroup = copy_string(from, to, process.cgroup);
	thread.process = profile_add_process(to, &process);
	thread.name = copy_string(from, to, thread.name);
	return profile_add_thread(to, &thread);
}

label_set_id profile_copy_label_set(const struct profile *from, label_set_id id, struct profile *to)
{
	scoped(vector) VECTOR(struct sample_label) labels = {};
	struct label_set set = profile_get_label_set(from, id);

	for (size_t i = 0; i < set.count; i++)
		vector_push(&labels, (struct sample_label){
					     .key = copy_string(from, to, set.labels[i].key),
					     .text = copy_string(from, to, set.labels[i].text),
					     .unit = copy_string(from, to, set.labels[i].unit),
					     .number = set.labels[i].number,
				     });
	return profile_add_label_set(to, labels.items, labels.count);
}

activities_id profile_copy_activities(const struct profile *from, activities_id id,
				      struct profile *to)
{
	struct activities activities = *profile_get_activities(from, id);

	for (size_t bit = 0; id && bit < MAX_ACTIVITIES; bit++)
		activities.names[bit] = copy_string(from, to, activities.names[bit]);
	return id ? profile_add_activities(to, &activities) : 0;
}
