/* OpenTelemetry's profiles: a resource for each cgroup, with a profile for each kind of value. */
#include "format/fragment.h"
#include "format/labels.h"
#include "format/values.h"
#include "otlp.pb-c.h"

struct cgroup_row {
	string_id cgroup;
	uint32_t index;
};

struct otlp {
	const struct batch *batch;
	struct dictionary dictionary;
	struct labels labels;
	struct value_columns columns;
	struct intern_table attributes; /* of struct row_label */
	VECTOR(uint32_t) index_of_stack;
	uint32_t stack_count;
	struct buffer tables; /* the Dictionary message */
	struct buffer scratch;
};

#define ADD_TO_TABLE(otlp_, table, entry) \
	message_append(&(otlp_)->tables,  \
		       FRAGMENT_WITH(Otlp__Dictionary, otlp__dictionary, table, entry))

static Otlp__AnyValue get_label_value(const struct dictionary *dictionary,
				      const struct row_label *label)
{
	if (!label->text)
		return (Otlp__AnyValue){MESSAGE(otlp__any_value),
					.value_case = OTLP__ANY_VALUE__VALUE_INT_VALUE,
					.int_value = label->number};
	return (Otlp__AnyValue){MESSAGE(otlp__any_value),
				.value_case = OTLP__ANY_VALUE__VALUE_STRING_VALUE,
				.string_value = dictionary_get_text(dictionary, label->text)};
}

static uint32_t add_attribute(struct otlp *otlp, const struct row_label *label)
{
	uint32_t previous_count = intern_get_count(&otlp->attributes);
	uint32_t index = intern_add(&otlp->attributes, label, sizeof(*label));
	Otlp__AnyValue value = get_label_value(&otlp->dictionary, label);
	Otlp__Attribute attribute = {MESSAGE(otlp__attribute), .key_strindex = label->key,
				     .value = &value, .unit_strindex = label->unit};

	if (index > previous_count)
		ADD_TO_TABLE(otlp, attribute_table, &attribute);
	return index;
}

/* Returns the attribute's index, or 0 if `value` is 0. */
static uint32_t add_text_attribute(struct otlp *otlp, const char *key, text_id value)
{
	if (!value)
		return 0;
	return add_attribute(
		otlp, &(struct row_label){dictionary_add_text(&otlp->dictionary, key), value});
}

static uint32_t add_stack(struct otlp *otlp, stack_id id)
{
	uint32_t *index = vector_get_or_extend(&otlp->index_of_stack, id);
	Otlp__Stack stack = OTLP__STACK__INIT;

	if (!*index) {
		stack.n_location_indices =
			dictionary_add_stack(&otlp->dictionary, id, &stack.location_indices);
		ADD_TO_TABLE(otlp, stack_table, &stack);
		*index = ++otlp->stack_count;
	}
	return *index;
}

static void encode_attributes(struct labels *labels, thread_id thread, struct buffer *out)
{
	struct otlp *otlp = container_of(labels, struct otlp, labels);
	scoped(vector) VECTOR(uint32_t) indices = {0};

	vector_for_each(label, &otlp->labels.list)
		vector_push(&indices, add_attribute(otlp, label));

	Otlp__Sample sample = {MESSAGE(otlp__sample), .n_attribute_indices = indices.count,
			       .attribute_indices = indices.items};

	message_append(out, &sample.base);
}

static Otlp__ValueType add_value_type(struct otlp *otlp, size_t column_index)
{
	const struct value_column *column = &otlp->columns.items[column_index];
	text_id name = dictionary_add_text(&otlp->dictionary, column->name);

	return (Otlp__ValueType){MESSAGE(otlp__value_type), .type_strindex = name,
				 .unit_strindex =
					 dictionary_add_text(&otlp->dictionary, column->unit)};
}

/* Appends to a ScopeProfiles, unless the column is 0 in every row. */
static void append_profile(struct otlp *otlp, const struct cgroup_row *rows, size_t count,
			   size_t column_index, struct buffer *out)
{
	const struct batch *batch = otlp->batch;
	uint32_t samples_field = fragment_get_field_number(&otlp__profile__descriptor, "samples");
	scoped(buffer) struct buffer content = {0};

	for (size_t i = 0; i < count; i++) {
		const struct aggregate_row *row =
			&batch->sample_aggregator.rows.items[rows[i].index];
		int64_t value = value_column_get(&otlp->columns.items[column_index], row);

		if (!value)
			continue;

		struct fragment attributes =
			labels_encode_row(&otlp->labels, row->key, encode_attributes);
		Otlp__Sample sample = {MESSAGE(otlp__sample),
				       .stack_index = add_stack(otlp, row->key.stack),
				       .n_values = 1, .values = &value};

		message_append(&otlp->scratch, &sample.base);
		buffer_append(&otlp->scratch, attributes.data, attributes.size);
		fragment_move_to_field(&content, samples_field, &otlp->scratch);
	}
	if (!content.size)
		return;

	Otlp__ValueType sample_type = add_value_type(otlp, column_index);
	Otlp__ValueType period_type;
	Otlp__Profile profile = {MESSAGE(otlp__profile), .sample_type = &sample_type,
				 .time_unix_nano =
					 batch->sample_aggregator.recording->start_realtime_ns,
				 .duration_nano = batch_get_span_ns(batch)};

	if (column_index <= otlp->columns.period_index) {
		period_type = add_value_type(otlp, otlp->columns.period_index);
		profile.period_type = &period_type;
		profile.period = batch->sample_aggregator.recording->period;
	}
	message_append(&content, &profile.base);
	fragment_move_to_field(
		out, fragment_get_field_number(&otlp__scope_profiles__descriptor, "profiles"),
		&content);
}

/* Appends to a ResourceProfiles. */
static void append_resource(struct otlp *otlp, string_id cgroup, struct buffer *out)
{
	/* A resource stores its strings inline, so they are not added to the shared table. */
	scoped(dictionary) struct dictionary texts = {.profile = otlp->batch->profile};
	scoped(labels) struct labels labels = {otlp->batch, &texts, DIALECT_OPENTELEMETRY};

	labels_add_origin(&labels, cgroup);
	vector_for_each(label, &labels.list) {
		Otlp__AnyValue value = get_label_value(&texts, label);
		Otlp__KeyValue pair = {MESSAGE(otlp__key_value),
				       .key = dictionary_get_text(&texts, label->key),
				       .value = &value};

		message_append(&otlp->scratch,
			       FRAGMENT_WITH(Otlp__Resource, otlp__resource, attributes, &pair));
	}
	fragment_move_to_field(
		out, fragment_get_field_number(&otlp__resource_profiles__descriptor, "resource"),
		&otlp->scratch);
}

/* Viewers show the first profile, so that is the measure's. */
static void write_cgroup(struct otlp *otlp, const struct cgroup_row *rows, size_t count,
			 struct stream *stream)
{
	size_t first = otlp->columns.default_index;
	Otlp__Scope scope = {MESSAGE(otlp__scope), .name = "unspool", .version = UNSPOOL_VERSION};
	Otlp__ScopeProfiles head = {MESSAGE(otlp__scope_profiles), .scope = &scope};
	scoped(buffer) struct buffer profiles = {0};
	scoped(buffer) struct buffer resource = {0};

	message_append(&profiles, &head.base);
	append_profile(otlp, rows, count, first, &profiles);
	for (size_t i = 0; i < otlp->columns.count; i++)
		if (i != first)
			append_profile(otlp, rows, count, i, &profiles);
	append_resource(otlp, rows->cgroup, &resource);
	fragment_begin_field(
		&resource,
		fragment_get_field_number(&otlp__resource_profiles__descriptor, "scope_profiles"),
		profiles.size);
	fragment_begin_field(
		&stream->pending,
		fragment_get_field_number(&otlp__request__descriptor, "resource_profiles"),
		resource.size + profiles.size);
	stream_write(stream, &resource);
	stream_write(stream, &profiles);
}

static int compare_cgroup_rows(const void *left, const void *right)
{
	const struct cgroup_row *a = left, *b = right;

	return COMPARE(a->cgroup, b->cgroup) ?: COMPARE(a->index, b->index);
}

static void write_resources(struct otlp *otlp, struct stream *stream)
{
	scoped(vector) VECTOR(struct cgroup_row) rows = {0};

	vector_for_each(row, &otlp->batch->sample_aggregator.rows)
		vector_push(
			&rows,
			(struct cgroup_row){
				thread_get_process(otlp->batch->profile, row->key.thread)->cgroup,
				rows.count});
	vector_sort(&rows, compare_cgroup_rows);
	for (size_t start = 0, end = 0; start < rows.count; start = end) {
		while (end < rows.count && rows.items[end].cgroup == rows.items[start].cgroup)
			end++;
		write_cgroup(otlp, rows.items + start, end - start, stream);
	}
}

static void add_empty_entries(struct otlp *otlp)
{
	uint8_t zeros[16] = {0};
	Otlp__Link link = {MESSAGE(otlp__link), .trace_id = {16, zeros}, .span_id = {8, zeros}};

	ADD_TO_TABLE(otlp, mapping_table, &(Otlp__Mapping)OTLP__MAPPING__INIT);
	ADD_TO_TABLE(otlp, location_table, &(Otlp__Location)OTLP__LOCATION__INIT);
	ADD_TO_TABLE(otlp, function_table, &(Otlp__Function)OTLP__FUNCTION__INIT);
	ADD_TO_TABLE(otlp, attribute_table, &(Otlp__Attribute)OTLP__ATTRIBUTE__INIT);
	ADD_TO_TABLE(otlp, stack_table, &(Otlp__Stack)OTLP__STACK__INIT);
	ADD_TO_TABLE(otlp, link_table, &link);
}

static void add_mappings(struct otlp *otlp)
{
	vector_for_each(entry, &otlp->dictionary.mappings) {
		uint32_t build_id = add_text_attribute(otlp, "process.executable.build_id.gnu",
						       entry->build_id);
		Otlp__Mapping mapping = {
			MESSAGE(otlp__mapping),		  .memory_start = entry->start,
			.memory_limit = entry->limit,	  .file_offset = entry->file_offset,
			.filename_strindex = entry->path, .n_attribute_indices = build_id != 0,
			.attribute_indices = &build_id,
		};

		ADD_TO_TABLE(otlp, mapping_table, &mapping);
	}
}

/* The convention's other types name a language, which a frame does not record. */
static uint32_t add_frame_type(struct otlp *otlp, enum frame_kind kind)
{
	const char *type = kind == FRAME_NATIVE ? "native" : kind == FRAME_KERNEL ? "kernel" : "";

	return add_text_attribute(otlp, "profile.frame.type",
				  dictionary_add_text(&otlp->dictionary, type));
}

static void add_locations(struct otlp *otlp)
{
	uint32_t field = fragment_get_field_number(&otlp__dictionary__descriptor, "location_table");

	vector_for_each(entry, &otlp->dictionary.locations) {
		uint32_t type = add_frame_type(otlp, entry->frame->kind);
		Otlp__Location location = {MESSAGE(otlp__location), .mapping_index = entry->mapping,
					   .address = entry->frame->address,
					   .n_attribute_indices = type != 0,
					   .attribute_indices = &type};

		message_append(&otlp->scratch, &location.base);
		for (size_t i = 0; i < entry->line_count; i++) {
			struct dictionary_line call =
				dictionary_get_inner_line(&otlp->dictionary, entry, i);
			Otlp__Line line = {MESSAGE(otlp__line), .function_index = call.function,
					   .line = call.line};

			message_append(&otlp->scratch,
				       FRAGMENT_WITH(Otlp__Location, otlp__location, lines, &line));
		}
		fragment_move_to_field(&otlp->tables, field, &otlp->scratch);
	}
}

static void add_functions(struct otlp *otlp)
{
	for (uint32_t id = 1; id <= intern_get_count(&otlp->dictionary.functions); id++) {
		const struct dictionary_function *entry =
			dictionary_get_function(&otlp->dictionary, id);
		Otlp__Function function = {MESSAGE(otlp__function), .name_strindex = entry->name,
					   .filename_strindex = entry->file};

		ADD_TO_TABLE(otlp, function_table, &function);
	}
}

static struct error *otlp_write(struct batch *batch, struct stream *stream)
{
	struct otlp otlp = {
		.batch = batch,
		.columns = batch_get_value_columns(batch),
		.dictionary.profile = batch->profile,
		.labels = {batch, &otlp.dictionary, DIALECT_OPENTELEMETRY},
	};

	add_empty_entries(&otlp);
	write_resources(&otlp, stream);
	add_mappings(&otlp);
	add_locations(&otlp);
	add_functions(&otlp);
	for (text_id id = 0; id <= intern_get_count(&otlp.dictionary.texts); id++)
		ADD_TO_TABLE(&otlp, string_table, dictionary_get_text(&otlp.dictionary, id));
	fragment_write_field(stream,
			     fragment_get_field_number(&otlp__request__descriptor, "dictionary"),
			     &otlp.tables);

	dictionary_release(&otlp.dictionary);
	labels_release(&otlp.labels);
	intern_table_release(&otlp.attributes);
	free(otlp.index_of_stack.items);
	buffer_release(&otlp.tables);
	buffer_release(&otlp.scratch);
	return nullptr;
}

static struct sink *otlp_create(const struct format_options *options)
{
	return batch_create_sink((struct batch_format){.write = otlp_write}, options);
}

static const struct format otlp_format = {
	.name = "otlp",
	.extensions = (const char *const[]){".otlp", nullptr},
	.open_hint = "by posting it to an OpenTelemetry collector's /v1development/profiles",
	.is_binary = true,
	.create_sink = otlp_create,
};
REGISTER(format, otlp_format);
