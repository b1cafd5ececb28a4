#include "source/bpf/uprobe_sampler.h"

#include "source/bpf/feature_object.h"

#include "uprobe.skel.h"

struct error *uprobe_sampler_create(const struct bpf_loader *core,
				    const struct capture_settings *settings,
				    const struct sampled_event *event, struct probe_set *probes,
				    struct uprobe_bpf **out)
{
	scoped(memory) char *specification = alloc_string(strchr(event->name, ':') + 1);
	struct probe_request request = {.kind = event->config};
	struct uprobe_bpf *bpf = *out = uprobe_bpf__open();

	if (!bpf)
		return error_from_errno("cannot open BPF object uprobe");
	TRY(probe_request_parse(&request, specification));
	bpf->rodata->settings = *settings;
	bpf_map__set_max_entries(bpf->maps.probe_scratches,
				 libbpf_num_possible_cpus() * PROBE_SCRATCHES_PER_CPU);
	TRY(feature_object_load(bpf->obj, core));
	request.program_fd = bpf_program__fd(bpf->progs.on_uprobe);
	probe_set_add(probes, &request);
	return nullptr;
}

void uprobe_sampler_destroy(struct uprobe_bpf *bpf)
{
	uprobe_bpf__destroy(bpf);
}
