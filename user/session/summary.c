#include "session/summary.h"

#include "profile/calls.h"
#include "session/remedies.h"
#include "symbol/demangle.h"

enum { MAX_TRACKED_MODULES = 4096 };

struct defect_counts {
	uint64_t frames; /* with or without a defect */
	uint64_t unnamed;
	uint64_t truncated[STACK_STATUS_COUNT];
};

struct summary_sink {
	struct sink sink;
	struct summary summary;
	struct profile *profile;
	struct sink *first;
	struct sink *second;
	void (*on_flush)(const struct summary *summary, void *context);
	void *context;
	/* Frames are counted once per stack, just before the profile's tables are cleared. */
	VECTOR(uint64_t) samples_by_stack;
	struct intern_table paths;
	VECTOR(struct defect_counts) defects_by_path;
};

static struct defect_counts *get_module_defects(struct summary_sink *self, module_id module)
{
	const char *path =
		profile_get_string(self->profile, profile_get_module(self->profile, module)->path);
	uint32_t id = intern_get_count(&self->paths) < MAX_TRACKED_MODULES ?
			      intern_add(&self->paths, path, strlen(path)) :
			      intern_find(&self->paths, path, strlen(path));

	return vector_get_or_extend(&self->defects_by_path, id);
}

static bool was_named_late(const struct profile *profile, frame_id id)
{
	struct calls calls = frame_get_calls(profile, id);
	string_id name = calls_get(&calls, 0).name;

	return name != calls.frame->name && !is_mangled_name(profile_get_string(profile, name));
}

static void count_frames(struct summary_sink *self)
{
	scoped(vector) VECTOR(uint64_t) uses_by_frame = {0};
	scoped(vector) VECTOR(uint64_t) uses_by_module = {};

	vector_get_or_extend(&uses_by_frame, intern_get_count(&self->profile->frames));
	for (stack_id id = 1; id < self->samples_by_stack.count; id++) {
		struct stack stack = profile_get_stack(self->profile, id);

		for (size_t i = 0; i < stack.depth; i++)
			uses_by_frame.items[stack.frames[i]] += self->samples_by_stack.items[id];
	}
	for (frame_id id = 1; id < uses_by_frame.count; id++) {
		const struct frame *frame = profile_get_frame(self->profile, id);
		uint64_t uses = frame->kind == FRAME_MARKER ? 0 : uses_by_frame.items[id];

		self->summary.frames += uses;
		*vector_get_or_extend(&uses_by_module, frame->module) += uses;
		if (frame->unnamed && !was_named_late(self->profile, id)) {
			self->summary.unnamed_frames += uses;
			get_module_defects(self, frame->module)->unnamed += uses;
		}
	}
	for (module_id id = 1; id < uses_by_module.count; id++)
		get_module_defects(self, id)->frames += uses_by_module.items[id];
	self->samples_by_stack.count = 0;
}

static void count_sample(struct summary_sink *self, const struct sample *sample)
{
	self->summary.samples++;
	self->summary.waits += sample->wait != WAIT_NONE;
	self->summary.with_status[sample->status]++;
	(*vector_get_or_extend(&self->samples_by_stack, sample->stack))++;
	if (stack_status_has_truncated_root(sample->status)) {
		struct stack stack = profile_get_stack(self->profile, sample->stack);
		/* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): [0] is only a marker */
		const struct frame *outermost = profile_get_frame(self->profile, stack.frames[1]);

		get_module_defects(self, outermost->kind == FRAME_KERNEL ? 0 : outermost->module)
			->truncated[sample->status]++;
	}
}

static void update_top_module(struct top_module *top_module, const char *path, uint64_t count)
{
	if (count > top_module->count)
		*top_module = (struct top_module){*path ? path : nullptr, count};
}

/* Shells start most commands, so they are not listed. */
static void add_unsupported_language(struct summary *summary, const char *path)
{
	const char *language = remedy_find_unsupported_language(path);
	const char **slot = summary->unsupported_languages;

	if (!language || strcmp(language, SHELL_LANGUAGE) == 0)
		return;
	while (*slot && strcmp(*slot, language) != 0)
		slot++;
	if (slot < summary->unsupported_languages + MAX_UNSUPPORTED_LANGUAGES)
		*slot = language;
}

static void find_top_modules(struct summary_sink *self)
{
	struct summary *summary = &self->summary;

	summary->main_truncation = STACK_TOO_DEEP;
	for (int status = STACK_TOO_DEEP; status < STACK_STATUS_COUNT; status++)
		if (summary->with_status[status] > summary->with_status[summary->main_truncation])
			summary->main_truncation = status;
	for (uint32_t id = 0; id < self->defects_by_path.count; id++) {
		const struct defect_counts *defect_counts = &self->defects_by_path.items[id];
		const char *path = intern_get_key(&self->paths, id);

		if (defect_counts->frames > summary->frames / 100)
			add_unsupported_language(summary, path);
		update_top_module(&summary->unnamed_in, path, defect_counts->unnamed);
		update_top_module(&summary->truncated_in, path,
				  defect_counts->truncated[summary->main_truncation]);
	}
}

static void count_event(struct summary_sink *self, const struct event *event)
{
	struct summary *summary = &self->summary;

	switch (event->kind) {
	case EVENT_BEGIN:
		summary->start_ns = summary->end_ns = event->begin->start_ns;
		break;
	case EVENT_SAMPLE:
		count_sample(self, &event->sample);
		break;
	case EVENT_LOSS:
		summary->lost[event->loss.cause] += event->loss.count;
		if (event->loss.wait != WAIT_NONE)
			summary->lost_waits += event->loss.count;
		break;
	case EVENT_FLUSH:
		summary->end_ns = MAX(summary->end_ns, event->flushed_until_ns);
		if (self->on_flush)
			self->on_flush(summary, self->context);
		break;
	case EVENT_CLEAR:
		count_frames(self);
		break;
	case EVENT_END:
		summary->end_ns = event->end_ns;
		count_frames(self);
		find_top_modules(self);
		break;
	default:
		break;
	}
}

static struct error *summary_accept(struct sink *sink, const struct event *event)
{
	struct summary_sink *self = container_of(sink, struct summary_sink, sink);

	TRY(sink_send(self->first, event));
	if (self->second)
		TRY(sink_send(self->second, event));
	count_event(self, event);
	return nullptr;
}

static void summary_destroy(struct sink *sink)
{
	struct summary_sink *self = container_of(sink, struct summary_sink, sink);

	free(self->samples_by_stack.items);
	free(self->defects_by_path.items);
	intern_table_release(&self->paths);
	free(self);
}

struct sink *summary_sink_create(struct profile *profile, struct sink *first, struct sink *second,
				 void (*on_flush)(const struct summary *summary, void *context),
				 void *context)
{
	struct summary_sink *self = NEW(struct summary_sink);

	*self = (struct summary_sink){.sink = {summary_accept, summary_destroy},
				      .first = first,
				      .second = second,
				      .profile = profile,
				      .on_flush = on_flush,
				      .context = context};
	self->sink.streams = first->streams && (!second || second->streams);
	return &self->sink;
}

const struct summary *summary_sink_get_summary(const struct sink *sink)
{
	return &container_of(sink, struct summary_sink, sink)->summary;
}

uint64_t summary_count_lost(const struct summary *summary)
{
	return summary->lost[LOSS_RING_FULL] + summary->lost[LOSS_QUEUE_FULL];
}

uint64_t summary_count_truncated(const struct summary *summary)
{
	return summary->samples - summary->with_status[STACK_COMPLETE] -
	       summary->with_status[STACK_KERNEL_ONLY];
}
