#include "format/labels.h"

#include "profile/origin.h"

/* pprof repeats the user's labels in every row, so their number is bounded. */
enum { MAX_USER_LABELS = 256 };

static size_t count_user_labels(const struct labels *labels)
{
	return MIN(labels->batch->labels.count, MAX_USER_LABELS);
}

/* Returns whether a user label at `first_index` or later has `key`. */
static bool has_user_label(struct labels *labels, text_id key, size_t first_index)
{
	for (size_t i = first_index; i < count_user_labels(labels); i++)
		if (dictionary_add_string(labels->dictionary, labels->batch->labels.items[i].key) ==
		    key)
			return true;
	return false;
}

static void add_unique(struct labels *labels, struct row_label label)
{
	vector_for_each(existing, &labels->list)
		if (existing->key == label.key)
			return;
	if (label.key && !has_user_label(labels, label.key, 0))
		vector_push(&labels->list, label);
}

static void add_builtin(struct labels *labels, const char *pprof_key, const char *opentelemetry_key,
			struct row_label label)
{
	if (!label.text && !label.number)
		return;
	label.key = dictionary_add_text(labels->dictionary, labels->dialect == DIALECT_PPROF ?
								    pprof_key :
								    opentelemetry_key);
	add_unique(labels, label);
}

static struct row_label make_text_label(struct labels *labels, const char *text)
{
	return (struct row_label){.text = dictionary_add_text(labels->dictionary, text)};
}

static struct row_label make_string_label(struct labels *labels, string_id string)
{
	return (struct row_label){.text = dictionary_add_string(labels->dictionary, string)};
}

/* pprof's tools expect one value a key, so the names are joined. */
static struct row_label make_activities_label(struct labels *labels, activities_id id)
{
	const struct profile *profile = labels->batch->profile;
	const struct activities *activities = profile_get_activities(profile, id);
	scoped(buffer) struct buffer names = {0};

	for (size_t bit = 0; bit < MAX_ACTIVITIES; bit++)
		if (activities->names[bit])
			buffer_printf(&names, "%s%s", names.size ? "," : "",
				      profile_get_string(profile, activities->names[bit]));
	return make_text_label(labels, buffer_get_string(&names));
}

void labels_add_origin(struct labels *labels, string_id cgroup)
{
	const struct batch *batch = labels->batch;
	struct origin origin = origin_parse_cgroup(profile_get_string(batch->profile, cgroup));

	for (size_t i = 0; i < count_user_labels(labels); i++) {
		struct row_label label = make_string_label(labels, batch->labels.items[i].value);

		label.key = dictionary_add_string(labels->dictionary, batch->labels.items[i].key);
		if (label.key && label.text && !has_user_label(labels, label.key, i + 1))
			vector_push(&labels->list, label);
	}
	add_builtin(labels, "host", "host.name", make_string_label(labels, batch->host_name));
	add_builtin(labels, "cgroup", "process.linux.cgroup", make_string_label(labels, cgroup));
	add_builtin(labels, "systemd_unit", "systemd.unit",
		    make_text_label(labels, origin.systemd_unit));
	add_builtin(labels, "container_id", "container.id",
		    make_text_label(labels, origin.container_id));
	add_builtin(labels, "pod_uid", "k8s.pod.uid", make_text_label(labels, origin.pod_uid));
}

static void add_sample_labels(struct labels *labels, label_set_id id)
{
	struct label_set set = profile_get_label_set(labels->batch->profile, id);

	for (size_t i = 0; i < MIN(set.count, MAX_USER_LABELS); i++) {
		struct row_label label = make_string_label(labels, set.labels[i].text);

		label.key = dictionary_add_string(labels->dictionary, set.labels[i].key);
		label.unit = dictionary_add_string(labels->dictionary, set.labels[i].unit);
		label.number = set.labels[i].number;
		add_unique(labels, label);
	}
}

/* These formats have one stack for each sample, so the related stack becomes its leaf function. */
static void add_related(struct labels *labels, related_id id)
{
	const struct profile *profile = labels->batch->profile;
	const struct related *related = profile_get_related(profile, id);
	const struct thread *thread = profile_get_thread(profile, related->thread);
	struct stack stack = profile_get_stack(profile, related->stack);
	const struct frame *leaf =
		profile_get_frame(profile, stack.depth ? stack.frames[stack.depth - 1] : 0);

	add_builtin(labels, "related_tid", "unspool.related.thread.id",
		    (struct row_label){.number = thread->tid});
	add_builtin(labels, "related_thread", "unspool.related.thread.name",
		    make_string_label(labels, thread->name));
	add_builtin(labels, "related_function", "unspool.related.function",
		    make_string_label(labels, leaf->name));
}

static void add_task(struct labels *labels, const struct aggregate_key *key)
{
	const struct thread *thread = profile_get_thread(labels->batch->profile, key->thread);
	const struct process *process =
		profile_get_process(labels->batch->profile, thread->process);

	add_builtin(labels, "pid", "process.pid", (struct row_label){.number = process->pid});
	add_builtin(labels, "tid", "thread.id", (struct row_label){.number = thread->tid});
	add_builtin(labels, "process", "process.executable.name",
		    make_string_label(labels, process->name));
	add_builtin(labels, "thread", "thread.name", make_string_label(labels, thread->name));
	add_builtin(labels, "activity", "unspool.activity",
		    make_activities_label(labels, key->activities));
	if (key->phase != PHASE_UNKNOWN)
		add_builtin(labels, "phase", "unspool.phase",
			    make_text_label(labels, phase_get_name(key->phase)));
	if (key->wait != WAIT_NONE)
		add_builtin(labels, "wait", "unspool.wait",
			    make_text_label(labels, wait_kind_get_name(key->wait)));
}

struct fragment labels_encode_row(struct labels *labels, struct aggregate_key key,
				  label_encoder *encode)
{
	struct fragment_cache *cache = &labels->fragment_of_task;

	key.stack = 0;

	uint32_t task = intern_add(&labels->tasks, &key, sizeof(key));

	if (fragment_cache_has(cache, task))
		return fragment_cache_get(cache, task);
	labels->list.count = 0;
	add_sample_labels(labels, key.labels);
	add_task(labels, &key);
	add_related(labels, key.related);
	encode(labels, key.thread, &cache->bytes);
	return fragment_cache_commit(cache, task);
}

void labels_release(struct labels *labels)
{
	free(labels->list.items);
	intern_table_release(&labels->tasks);
	fragment_cache_deinit(&labels->fragment_of_task);
}
