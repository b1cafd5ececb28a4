#include "format/batch.h"

/* Bounds the memory that the loss counts in a file can allocate. */
enum { MAX_EXPANDED_LOSSES = 1 << 20 };

struct batch_sink {
	struct sink sink;
	struct batch batch;
	struct batch_format format;
	struct output *output;
	uint64_t expanded_loss_count;
};

static void store_sample(struct batch *batch, const struct sample *sample, uint64_t count)
{
	const struct sample_aggregator *sample_aggregator = &batch->sample_aggregator;
	/* A wait may have begun before the recording did. */
	uint64_t since_start =
		sample->time_ns - MIN(sample->time_ns, sample_aggregator->input_start_ns);

	if (!measure_has_type(batch->measure, sample_aggregator->type_map[sample->type]))
		return;
	vector_push(&batch->samples,
		    (struct batch_sample){
			    .realtime_ns = sample_aggregator->input_start_realtime_ns + since_start,
			    .weight = sample->weight,
			    .thread = sample->thread,
			    .stack = sample->stack,
			    .count = MIN(count, UINT32_MAX),
			    .cpu = MIN(sample->cpu, UINT16_MAX),
			    .wait = sample->wait,
		    });
}

/* One entry for each lost sample, since some readers count entries and ignore their weights. */
static void store_loss(struct batch_sink *sink, const struct loss *loss)
{
	struct sample sample = loss_to_sample(sink->batch.profile, loss);
	uint64_t count = loss->count;
	uint64_t weight = loss->weight;

	sample.weight = count ? weight / count : 0;
	for (; count > 1 && sink->expanded_loss_count < MAX_EXPANDED_LOSSES; count--) {
		store_sample(&sink->batch, &sample, 1);
		weight -= sample.weight;
		sink->expanded_loss_count++;
	}
	sample.weight = weight;
	store_sample(&sink->batch, &sample, count);
}

static struct batch_label intern_label(struct batch *batch, const struct label *label)
{
	return (struct batch_label){profile_add_string(batch->profile, label->key),
				    profile_add_string(batch->profile, label->value)};
}

static void copy_labels(struct batch *batch, const struct recording *input)
{
	batch->host_name = profile_add_string(batch->profile, input->host_name);
	for (size_t i = 0; i < input->label_count; i++)
		vector_push(&batch->labels, intern_label(batch, &input->labels[i]));
}

static void intersect_labels(struct batch *batch, const struct recording *input)
{
	scoped(intern_table) struct intern_table labels = {0};
	size_t kept_count = 0;

	if (batch->host_name != profile_add_string(batch->profile, input->host_name))
		batch->host_name = 0;
	for (size_t i = 0; i < input->label_count; i++) {
		struct batch_label label = intern_label(batch, &input->labels[i]);

		intern_add(&labels, &label, sizeof(label));
	}
	vector_for_each(label, &batch->labels)
		if (intern_find(&labels, label, sizeof(*label)))
			batch->labels.items[kept_count++] = *label;
	batch->labels.count = kept_count;
}

static void track_weights(struct batch *batch, const struct event *event)
{
	uint64_t period = batch->shortest_period;

	if (event->kind == EVENT_BEGIN && event->begin->period) {
		batch->has_unequal_weights |= period && period != event->begin->period;
		batch->shortest_period = MIN(period ?: UINT64_MAX, event->begin->period);
	} else if (event->kind == EVENT_SAMPLE && event->sample.type == SAMPLE_TYPE_EVENT) {
		batch->has_unequal_weights |= event->sample.weight != period;
	} else if (event->kind == EVENT_LOSS && event->loss.type == SAMPLE_TYPE_EVENT) {
		batch->has_unequal_weights |= event->loss.weight != event->loss.count * period;
	}
}

uint64_t batch_convert_weight(const struct batch *batch, uint64_t weight, int64_t *remainder)
{
	__int128 unit = batch_get_count_unit(batch);
	__int128 pending = (__int128)weight + *remainder;
	__int128 count = (pending + unit / 2) / unit;

	if (batch_measures_cpu_time(batch))
		*remainder = (int64_t)(pending - count * unit);
	return (uint64_t)count;
}

static struct error *write_batch(struct batch_sink *sink)
{
	struct stream stream;

	stream_init(&stream, sink->output, sink->format.is_gzip);

	struct error *format_error = sink->format.write(&sink->batch, &stream);
	struct error *err = stream_finish(&stream);

	stream_deinit(&stream);
	if (err)
		error_destroy(format_error);
	return err ?: format_error;
}

static struct error *batch_accept(struct sink *base, const struct event *event)
{
	struct batch_sink *sink = container_of(base, struct batch_sink, sink);
	struct batch *batch = &sink->batch;

	track_weights(batch, event);
	if (event->kind == EVENT_BEGIN) {
		batch->measure = format_resolve_measure(batch->measure, event->begin);
		(batch->sample_aggregator.recording ? intersect_labels : copy_labels)(batch,
										      event->begin);
	}
	if (sink->format.has_timeline && event->kind == EVENT_SAMPLE)
		store_sample(batch, &event->sample, 1);
	else if (sink->format.has_timeline && event->kind == EVENT_LOSS)
		store_loss(sink, &event->loss);
	else
		TRY(sample_aggregator_accept(&batch->sample_aggregator, event));
	return event->kind == EVENT_FINISH ? write_batch(sink) : nullptr;
}

static void batch_destroy(struct sink *base)
{
	struct batch_sink *sink = container_of(base, struct batch_sink, sink);

	sample_aggregator_deinit(&sink->batch.sample_aggregator);
	free(sink->batch.samples.items);
	free(sink->batch.labels.items);
	free(sink);
}

bool *batch_find_used_stacks(const struct batch *batch)
{
	bool *is_used = alloc_zeroed(intern_get_count(&batch->profile->stacks) + 1, sizeof(bool));

	vector_for_each(sample, &batch->samples)
		is_used[sample->stack] = true;
	return is_used;
}

struct sink *batch_create_sink(struct batch_format format, const struct format_options *options)
{
	struct batch_sink *sink = NEW(struct batch_sink);

	sink->sink = (struct sink){.accept = batch_accept, .destroy = batch_destroy};
	sink->batch = (struct batch){.profile = options->profile,
				     .measure = options->measure,
				     .sample_aggregator.profile = options->profile};
	sink->format = format;
	sink->output = options->output;
	return &sink->sink;
}
