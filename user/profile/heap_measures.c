#include "profile/heap_measures.h"

#include "profile/heap_history.h"
#include "profile/threads.h"

enum { HAS_OTHER_SAMPLES = 1 << 0, HAS_BLOCKS = 1 << 1 };

struct session {
	uint64_t id;
	struct recording *recording; /* of its latest input, as the next sink gets it */
	unsigned first_type;
	uint64_t end_ns;
	struct heap_history history;
};

struct heap_measures {
	struct sink sink;
	struct heap_measures_options options;
	struct heap_statistics unused_statistics;
	VECTOR(struct session) sessions;
	struct session *current; /* nullptr unless the current input has blocks */
	VECTOR(uint8_t) flags_by_thread;
};

[[nodiscard]] static struct error *send_block(struct heap_measures *self,
					      const struct session *session, struct sample sample,
					      enum heap_type type)
{
	bool is_count = type == HEAP_ALLOC_OBJECTS || type == HEAP_INUSE_OBJECTS;
	double skip_probability = 1 - (double)sample.block.size / (double)MAX(sample.weight, 1);

	if (is_count)
		sample.weight = heap_block_get_object_count(&sample);
	/* The Horvitz-Thompson estimator. */
	self->options.statistics->variances[type] +=
		(double)sample.weight * (double)sample.weight * MAX(skip_probability, 0);
	sample.type = session->first_type + type;
	sample.block = (struct heap_block){};
	return sink_send(self->options.next, &(struct event){EVENT_SAMPLE, .sample = sample});
}

static void store_statistics(const struct heap_history *history, struct heap_statistics *out)
{
	vector_for_each(block, &history->exited)
		out->exited_weight += block->weight;
	out->untracked_weight += history->untracked_weight;
	out->peak_weight = history->peak_weight;
	out->peak_offset_ns = history->peak_ns - MIN(history->peak_ns, history->start_ns);
	out->bin_width_ns = UINT64_C(1) << history->bin_shift;
	out->bin_count = history->bin_count;
	memcpy(out->sizes, history->sizes, sizeof(out->sizes));
}

/* Sends the samples in use at the end and at the peak, and then the input's EVENT_END. */
[[nodiscard]] static struct error *end_session(struct heap_measures *self, struct session *session)
{
	scoped(vector) block_list in_use = {};
	scoped(vector) block_list at_peak = {};

	heap_history_finish(&session->history, session->end_ns, &in_use, &at_peak);
	store_statistics(&session->history, self->options.statistics);

	bool includes_exited = !in_use.count && !self->options.excludes_exited;

	self->options.statistics->includes_exited |= includes_exited;
	vector_for_each(block, includes_exited ? &session->history.exited : &in_use) {
		TRY(send_block(self, session, *block, HEAP_INUSE_SPACE));
		TRY(send_block(self, session, *block, HEAP_INUSE_OBJECTS));
	}
	vector_for_each(block, &at_peak)
		TRY(send_block(self, session, *block, HEAP_PEAK_SPACE));
	return sink_send(self->options.next, &(struct event){EVENT_END, .end_ns = session->end_ns});
}

static void find_unobserved_programs(const struct heap_measures *self)
{
	const struct profile *profile = self->options.profile;
	scoped(vector) VECTOR(uint8_t) flags_by_name = {};

	for (thread_id id = 1; id < self->flags_by_thread.count; id++)
		*vector_get_or_extend(&flags_by_name, thread_get_process(profile, id)->name) |=
			self->flags_by_thread.items[id];
	for (string_id name = 1; name < flags_by_name.count; name++)
		if (flags_by_name.items[name] == HAS_OTHER_SAMPLES)
			intern_add(&self->options.statistics->unobserved_programs,
				   profile_get_string(profile, name),
				   profile_get_string_size(profile, name));
}

/* The samples of a session whose input has already ended go into an input of zero length. */
[[nodiscard]] static struct error *finish_sessions(struct heap_measures *self)
{
	if (self->current)
		TRY(end_session(self, self->current));
	vector_for_each(session, &self->sessions) {
		struct recording *recording = session->recording;
		uint64_t length_ns = session->end_ns - recording->start_ns;

		if (session == self->current)
			continue;
		recording->start_ns += length_ns;
		recording->start_realtime_ns += length_ns;
		recording->start_monotonic_ns += length_ns;
		TRY(sink_send(self->options.next,
			      &(struct event){EVENT_BEGIN, .begin = recording}));
		TRY(end_session(self, session));
	}
	self->options.statistics->session_count = self->sessions.count;
	find_unobserved_programs(self);
	return sink_signal(self->options.next, EVENT_FINISH);
}

static struct session *find_or_add_session(struct heap_measures *self,
					   const struct recording *input)
{
	vector_for_each(session, &self->sessions)
		if (session->id == input->heap.session_id)
			return session;
	vector_push(&self->sessions, (struct session){.id = input->heap.session_id,
						      .history.start_ns = input->start_ns});
	return &self->sessions.items[self->sessions.count - 1];
}

[[nodiscard]] static struct error *begin_input(struct heap_measures *self,
					       const struct recording *input)
{
	if (self->current)
		TRY(sink_send(self->options.next,
			      &(struct event){EVENT_END, .end_ns = self->current->end_ns}));

	struct session *session = self->current =
		input->heap.session_id ? find_or_add_session(self, input) : nullptr;

	if (session) {
		/* An input that overlaps the previous one is a copy, less what that one had. */
		if (input->start_ns >= session->end_ns)
			heap_history_free_all(&session->history, session->end_ns);
		recording_destroy(session->recording);
		input = session->recording = recording_copy(input);
		session->recording->heap.session_id = 0;
		session->first_type = heap_find_first_type(&input->types);
		self->options.statistics->is_attached |= input->heap.is_attached;
	}
	return sink_send(self->options.next, &(struct event){EVENT_BEGIN, .begin = input});
}

[[nodiscard]] static struct error *add_sample(struct heap_measures *self, const struct event *event)
{
	const struct sample *sample = &event->sample;
	struct session *session = self->current;

	*vector_get_or_extend(&self->flags_by_thread, sample->thread) |=
		sample->block.id ? HAS_BLOCKS : HAS_OTHER_SAMPLES;
	if (!sample->block.id)
		return sink_send(self->options.next, event);
	if (!heap_history_add_block(&session->history, sample,
				    MAX(sample->time_ns, session->recording->start_ns)) ||
	    sample->type != session->first_type + HEAP_ALLOC_SPACE)
		return nullptr;
	TRY(send_block(self, session, *sample, HEAP_ALLOC_SPACE));
	return send_block(self, session, *sample, HEAP_ALLOC_OBJECTS);
}

static struct error *heap_measures_accept(struct sink *sink, const struct event *event)
{
	struct heap_measures *self = container_of(sink, struct heap_measures, sink);
	struct session *session = self->current;

	if (event->kind == EVENT_BEGIN)
		return begin_input(self, event->begin);
	if (event->kind == EVENT_FINISH)
		return finish_sessions(self);
	if (!session)
		return sink_send(self->options.next, event);
	switch (event->kind) {
	case EVENT_SAMPLE:
		return add_sample(self, event);
	case EVENT_HEAP:
		heap_history_add_change(&session->history, &event->heap);
		return nullptr;
	case EVENT_END:
		session->end_ns = MAX(event->end_ns, session->recording->start_ns);
		return nullptr;
	case EVENT_LOSS:
		if (event->loss.type == session->first_type + HEAP_ALLOC_SPACE)
			self->options.statistics->lost_weight += event->loss.weight;
		[[fallthrough]];
	default:
		return sink_send(self->options.next, event);
	}
}

void heap_statistics_deinit(struct heap_statistics *statistics)
{
	intern_table_release(&statistics->unobserved_programs);
}

static void heap_measures_destroy(struct sink *sink)
{
	struct heap_measures *self = container_of(sink, struct heap_measures, sink);

	vector_for_each(session, &self->sessions) {
		recording_destroy(session->recording);
		heap_history_deinit(&session->history);
	}
	if (self->options.owns_next)
		sink_destroy(self->options.next);
	heap_statistics_deinit(&self->unused_statistics);
	vector_deinit(&self->sessions);
	vector_deinit(&self->flags_by_thread);
	free(self);
}

struct sink *heap_measures_create(const struct heap_measures_options *options)
{
	struct heap_measures *self = NEW(struct heap_measures);

	self->sink = (struct sink){heap_measures_accept, heap_measures_destroy};
	self->options = *options;
	self->options.statistics = options->statistics ?: &self->unused_statistics;
	return &self->sink;
}
