#include "source/perf_data/header.h"

/* The numbers of perf's HEADER_* constants. */
enum feature {
	FEATURE_BUILD_ID = 2,
	FEATURE_HOST_NAME = 3,
	FEATURE_KERNEL_RELEASE = 4,
	FEATURE_MACHINE = 6,
	FEATURE_CPU_COUNT = 7,
	FEATURE_EVENT_NAMES = 12,
	FEATURE_SAMPLE_TIMES = 21,
	FEATURE_DIRECTORY = 24,
	FEATURE_CLOCK_DATA = 29,
};

constexpr uint16_t MISC_HAS_BUILD_ID_SIZE = 1 << 15;
constexpr size_t STORED_BUILD_ID_SIZE = 20;

void perf_header_deinit(struct perf_header *header)
{
	vector_deinit(&header->events);
	intern_table_release(&header->event_ids);
	vector_deinit(&header->event_index_by_id);
	intern_table_release(&header->strings);
	vector_deinit(&header->build_id_by_path);
}

static const char *add_string(struct perf_header *header, const void *text, size_t max_size)
{
	return intern_get_key(&header->strings,
			      intern_add(&header->strings, text, strnlen(text, max_size)));
}

static const char *read_sized_string(struct perf_header *header, struct reader *content)
{
	struct reader text = reader_read_slice(content, reader_read_u32(content));

	return add_string(header, text.at, reader_get_remaining(&text));
}

bool perf_header_add_event(struct perf_header *header, struct reader attributes, struct reader ids)
{
	struct perf_event event = {.name = "", .type_index = -1};
	size_t size = reader_get_remaining(&attributes);

	if (size < PERF_ATTR_SIZE_VER0 || header->events.count == MAX_PERF_EVENTS)
		return false;
	memcpy(&event.attributes, attributes.at, MIN(size, sizeof(event.attributes)));
	while (reader_get_remaining(&ids) >= sizeof(uint64_t)) {
		uint64_t id = reader_read_u64(&ids);
		uint32_t number = intern_add(&header->event_ids, &id, sizeof(id));

		if (number > MAX_PERF_EVENT_IDS)
			return false;
		*vector_get_or_extend(&header->event_index_by_id, number) = header->events.count;
	}
	vector_push(&header->events, event);
	return true;
}

const struct perf_event *perf_header_find_event(const struct perf_header *header, uint64_t id)
{
	if (!id || header->events.count == 1)
		return header->events.items;

	uint32_t number = intern_find(&header->event_ids, &id, sizeof(id));

	return number ? &header->events.items[header->event_index_by_id.items[number]] : nullptr;
}

bool perf_header_add_build_id(struct perf_header *header, uint16_t misc, struct reader body)
{
	uint16_t mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct build_id id = {.size = STORED_BUILD_ID_SIZE};

	reader_read_u32(&body); /* the pid of a virtual machine */

	const uint8_t *bytes = reader_read_bytes(&body, STORED_BUILD_ID_SIZE + 4);

	if (!bytes)
		return false;
	if (misc & MISC_HAS_BUILD_ID_SIZE)
		id.size = MIN(bytes[STORED_BUILD_ID_SIZE], STORED_BUILD_ID_SIZE);
	memcpy(id.bytes, bytes, id.size);
	if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
		return true;

	size_t length = strnlen((const char *)body.at, reader_get_remaining(&body));

	*vector_get_or_extend(&header->build_id_by_path,
			      intern_add(&header->strings, body.at, length)) = id;
	return true;
}

struct build_id perf_header_find_build_id(const struct perf_header *header, const char *path)
{
	uint32_t number = intern_find(&header->strings, path, strlen(path));

	return number && number < header->build_id_by_path.count ?
		       header->build_id_by_path.items[number] :
		       (struct build_id){};
}

static void read_build_ids(struct perf_header *header, struct reader *content)
{
	while (reader_get_remaining(content)) {
		reader_read_u32(content); /* the record's type */

		uint16_t misc = reader_read_u16(content);
		size_t size = reader_read_u16(content) - sizeof(struct perf_event_header);

		if (!perf_header_add_build_id(header, misc, reader_read_slice(content, size)))
			reader_fail(content);
	}
}

static void read_event_names(struct perf_header *header, struct reader *content)
{
	uint32_t count = reader_read_u32(content);
	uint32_t attributes_size = reader_read_u32(content);

	for (size_t i = 0; i < MIN(count, header->events.count); i++) {
		reader_read_bytes(content, attributes_size);

		uint64_t id_count = reader_read_u32(content);

		header->events.items[i].name = read_sized_string(header, content);
		reader_read_bytes(content, id_count * sizeof(uint64_t));
	}
}

bool perf_header_add_feature(struct perf_header *header, uint64_t feature, struct reader content)
{
	switch (feature) {
	case FEATURE_BUILD_ID:
		read_build_ids(header, &content);
		break;
	case FEATURE_HOST_NAME:
		header->host_name = read_sized_string(header, &content);
		break;
	case FEATURE_KERNEL_RELEASE:
		header->kernel_release = read_sized_string(header, &content);
		break;
	case FEATURE_MACHINE:
		header->machine = read_sized_string(header, &content);
		break;
	case FEATURE_CPU_COUNT:
		reader_read_u32(&content); /* includes those that are offline */
		header->cpu_count = reader_read_u32(&content);
		break;
	case FEATURE_EVENT_NAMES:
		read_event_names(header, &content);
		break;
	case FEATURE_SAMPLE_TIMES:
		reader_read_u64(&content); /* the first sample's */
		header->last_sample_ns = reader_read_u64(&content);
		break;
	case FEATURE_DIRECTORY:
		header->is_directory = true;
		break;
	case FEATURE_CLOCK_DATA:
		reader_read_u64(&content); /* a version and the clock's id */
		header->realtime_offset_ns = reader_read_u64(&content);
		header->realtime_offset_ns -= reader_read_u64(&content);
		break;
	default:
		break;
	}
	return !content.failed;
}

bool perf_header_uses_feature(uint64_t feature)
{
	return feature <= FEATURE_EVENT_NAMES ?
		       feature >= FEATURE_BUILD_ID :
		       feature == FEATURE_SAMPLE_TIMES || feature == FEATURE_DIRECTORY ||
			       feature == FEATURE_CLOCK_DATA;
}

static bool is_software_event(const struct perf_event *event, uint64_t config)
{
	return event->attributes.type == PERF_TYPE_SOFTWARE && event->attributes.config == config;
}

static bool has_readable_samples(const struct perf_event *event)
{
	/* These write instruction traces instead of samples. */
	static const char *const tracers[] = {"intel_pt", "intel_bts", "cs_etm", "arm_spe"};

	for (size_t i = 0; i < ARRAY_SIZE(tracers); i++)
		if (strncmp(event->name, tracers[i], strlen(tracers[i])) == 0)
			return false;
	/* perf's --off-cpu writes BPF output, which has a layout of its own. */
	return !is_software_event(event, PERF_COUNT_SW_DUMMY) &&
	       !is_software_event(event, PERF_COUNT_SW_BPF_OUTPUT);
}

/* A machine with two kinds of core has an event for each, with the PMU in the high bits. */
static const struct perf_event *find_sibling_on_other_cores(const struct perf_header *header,
							    const struct perf_event *event)
{
	uint64_t config = event->attributes.config;

	if (event->attributes.type != PERF_TYPE_HARDWARE)
		return nullptr;
	for (const struct perf_event *other = header->events.items; other < event; other++)
		if (other->attributes.type == PERF_TYPE_HARDWARE &&
		    other->attributes.config != config &&
		    (uint32_t)other->attributes.config == (uint32_t)config)
			return other;
	return nullptr;
}

/* Returns the name without modifiers, as `unspool record -e` spells it. */
static const char *get_plain_name(struct perf_header *header, const struct perf_event *event)
{
	const char *name = event->name;

	if (event->attributes.type == PERF_TYPE_TRACEPOINT)
		return name;
	if (event->attributes.type == PERF_TYPE_HARDWARE && strchr(name, '/') &&
	    strncmp(name, "cpu", strlen("cpu")) == 0)
		name = strchr(name, '/') + 1;
	if (event->attributes.type != PERF_TYPE_HARDWARE &&
	    event->attributes.type != PERF_TYPE_SOFTWARE)
		return name;
	return add_string(header, name, strcspn(name, ":/,"));
}

static struct sample_type make_type(struct perf_header *header, const struct perf_event *event,
				    const struct sample_types *types)
{
	bool is_clock = is_software_event(event, PERF_COUNT_SW_CPU_CLOCK) ||
			is_software_event(event, PERF_COUNT_SW_TASK_CLOCK);
	const char *name =
		is_clock && !types->count ? CPU_TYPE_NAME : get_plain_name(header, event);

	if (!*name || sample_types_find(types, name) >= 0)
		name = event->name;
	while (!*name || sample_types_find(types, name) >= 0) {
		scoped(memory) char *numbered =
			alloc_printf("%s_%d", *name ? name : "event", types->count + 1);

		name = add_string(header, numbered, SIZE_MAX / 2);
	}
	return (struct sample_type){name, is_clock ? NANOSECONDS_UNIT : COUNT_UNIT};
}

struct error *perf_header_select_types(struct perf_header *header, struct sample_types *types,
				       const char **event_name)
{
	header->host_name = header->host_name ?: "";
	header->kernel_release = header->kernel_release ?: "";
	header->machine = header->machine ?: "";
	vector_for_each(event, &header->events) {
		const struct perf_event *sibling = find_sibling_on_other_cores(header, event);

		if (!has_readable_samples(event))
			continue;
		event->type_index = sibling ? sibling->type_index : types->count;
		if (sibling)
			continue;
		if (types->count == MAX_SAMPLE_TYPES)
			return error_create(E2BIG, "it is past the limit of %zu sampled events",
					    MAX_SAMPLE_TYPES);
		types->items[types->count] = make_type(header, event, types);
		types->count++;
	}
	if (!types->count)
		return error_create(EINVAL, "it describes no sampled event");
	*event_name = sample_type_has_unit(types->items, NANOSECONDS_UNIT) ? "cpu-clock" :
									     types->items[0].name;
	return nullptr;
}
