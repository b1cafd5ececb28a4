#include "source/bpf/sampled_event.h"

#include "base/buffer.h"
#include "source/bpf/probe_request.h"
#include "source/bpf/tracefs.h"

static const struct {
	struct sampled_event event;
	const char *alias;
} named_events[] = {
	{{"cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK}},
	{{"page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS}, "faults"},
	{{"minor-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN}},
	{{"major-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ}},
	{{"context-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES}, "cs"},
	{{"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES}, "cpu-cycles"},
	{{"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS}},
	{{"cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES}},
	{{"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES}},
	{{"branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
	 "branch-instructions"},
	{{"branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES}},
	{{"bus-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES}},
	{{"stalled-cycles-frontend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_FRONTEND}},
	{{"stalled-cycles-backend", PERF_TYPE_HARDWARE, PERF_COUNT_HW_STALLED_CYCLES_BACKEND}},
	{{"ref-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES}},
};

static struct error *find_tracepoint(const char *name, const char *colon, struct sampled_event *out)
{
	scoped(memory) char *event = alloc_printf("%.*s/%s", (int)(colon - name), name, colon + 1);
	scoped(fd) int tracefs_fd = -1;

	*out = (struct sampled_event){name, PERF_TYPE_TRACEPOINT};
	TRY(tracefs_open(&tracefs_fd));

	struct error *err = tracefs_read_event_id(tracefs_fd, event, &out->config);

	if (!strchr(name, '/') && (!err || (err->code != ENOENT && err->code != ENOTDIR)))
		return err;
	error_destroy(err);
	return error_create(
		ENOENT, "there is no tracepoint %s; available_events in tracefs lists them", name);
}

static struct error *parse_probe(const char *name, const char *colon, enum probe_kind kind,
				 struct sampled_event *out)
{
	scoped(memory) char *specification = alloc_string(colon + 1);

	*out = (struct sampled_event){name, EVENT_TYPE_PROBE, kind};
	return probe_request_parse(&(struct probe_request){.kind = kind}, specification);
}

static bool is_raw(const char *name)
{
	size_t digits = name[0] == 'r' ? strspn(name + 1, "0123456789abcdefABCDEF") : 0;

	return digits >= 1 && digits <= 16 && !name[1 + digits];
}

struct error *sampled_event_find(const char *name, struct sampled_event *out)
{
	scoped(buffer) struct buffer known = {0};
	size_t length = strcspn(name, ":");

	for (size_t i = 0; i < ARRAY_SIZE(named_events); i++) {
		const char *full = named_events[i].event.name;

		if (strcmp(name, full) == 0 || strcmp(name, named_events[i].alias ?: full) == 0) {
			*out = named_events[i].event;
			return nullptr;
		}
		if (length == strlen(full) && strncmp(name, full, length) == 0)
			return error_create(EINVAL, "events take no modifiers; use %s", full);
		buffer_printf(&known, "%s, ", full);
	}
	if (strncmp(name, "uprobe:", length + 1) == 0)
		return parse_probe(name, name + length, PROBE_FUNCTION, out);
	if (strncmp(name, "usdt:", length + 1) == 0)
		return parse_probe(name, name + length, PROBE_USDT, out);
	if (name[length])
		return find_tracepoint(name, name + length, out);
	if (!is_raw(name))
		return error_create(
			EINVAL,
			"there is no event '%s'; choose one of %srNNN, SUBSYSTEM:TRACEPOINT, "
			"uprobe:[FILE:]FUNC or usdt:[FILE:]PROVIDER:NAME",
			name, buffer_get_string(&known));
	*out = (struct sampled_event){name, PERF_TYPE_RAW, strtoull(name + 1, nullptr, 16)};
	return nullptr;
}
