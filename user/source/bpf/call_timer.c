#include "source/bpf/call_timer.h"

#include "abi/timed_call.h"
#include "base/log.h"
#include "base/units.h"
#include "source/bpf/feature_object.h"

#include "latency.skel.h"

#define SPAN_PREFIX "span:"

struct error *call_timer_parse(char *text, struct probe_request *out)
{
	size_t prefix_length = strlen(SPAN_PREFIX);
	bool is_span = strncmp(text, SPAN_PREFIX, prefix_length) == 0 && text[prefix_length] != ':';

	*out = (struct probe_request){.kind = is_span ? PROBE_SPAN : PROBE_CALL};
	return probe_request_parse(out, text + (is_span ? prefix_length : 0));
}

struct error *call_timer_create(const struct bpf_loader *core,
				const struct capture_settings *settings,
				const timed_functions *functions, struct probe_set *probes,
				struct latency_bpf **out)
{
	struct latency_bpf *bpf = *out = latency_bpf__open();
	bool has_functions = false;

	if (!bpf)
		return error_from_errno("cannot open BPF object latency");
	bpf->rodata->settings = *settings;
	TRY(feature_object_load(bpf->obj, core));

	int program_fd = bpf_program__fd(bpf->progs.on_call_site);

	for (size_t i = 0; i < functions->count; i++) {
		scoped(memory) char *text = alloc_string(functions->items[i]);
		struct probe_request request;

		TRY(call_timer_parse(text, &request));
		request.program_fd = program_fd;
		request.tag = i;
		probe_set_add(probes, &request);
		has_functions |= request.kind == PROBE_CALL;
	}
	if (has_functions)
		probe_set_add(probes, &(struct probe_request){.kind = PROBE_NONLOCAL_EXITS,
							      .name = "exceptions and longjmp",
							      .program_fd = program_fd,
							      .is_optional = true});
	return nullptr;
}

void call_timer_destroy(struct latency_bpf *bpf)
{
	uint64_t lost_count = 0;

	for (size_t i = 0; bpf && i < MAX_TIMED_FUNCTIONS; i++)
		lost_count += bpf->bss->lost_call_counts[i];
	if (lost_count)
		log_message("the last %s timed calls were lost, and the trace does not count them",
			    units_format_count(lost_count).text);
	latency_bpf__destroy(bpf);
}
