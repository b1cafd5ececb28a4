/* The runtime for V8, as in Node. docs/node.md describes what it shows. */
#include "runtime/v8/frames.h"
#include "runtime/v8/unwinder.h"

/* The summary mentions what affects more than this share of a process's weight. */
constexpr uint64_t REPORTED_PERCENT = 1;

struct v8_process {
	struct v8_layout layout;
	struct v8_generated_unwinder generated_unwinder;
	struct v8_frame_context frames; /* zero if the layout is not supported */
	bool has_perf_flag;
	/* Weights of samples: */
	uint64_t total_weight;
	uint64_t unknown_function_weight;
	uint64_t unreadable_code_weight;
	uint64_t positionless_code_weight;
};

static bool is_supported(const struct v8_layout *layout)
{
	return !*layout->unsupported_reason;
}

static void *detect_binary(const struct binary_info *info)
{
	struct v8_binary binary;

	if (!v8_layout_read(info->elf, &binary.layout))
		return nullptr;
	v8_binary_init_unwinder(&binary);
	return alloc_copy(&binary, sizeof(binary));
}

/* A perf map or jitdump file also names regular expressions and WebAssembly functions. */
static bool has_perf_flag(const struct buffer *command_line)
{
	static const char FLAG_PREFIX[] = "\0--perf-";

	return command_line->size &&
	       memmem(command_line->data, command_line->size, FLAG_PREFIX, sizeof(FLAG_PREFIX) - 1);
}

static void attach_process(struct runtime_process *process, void *binary,
			   const struct code_region *region)
{
	if (process->state)
		return;

	struct v8_process *v8 = process->state = NEW(struct v8_process);

	v8->layout = ((const struct v8_binary *)binary)->layout;
	v8->has_perf_flag = has_perf_flag(&process->process->command_line);
	if (is_supported(&v8->layout)) {
		v8->frames =
			(struct v8_frame_context){.layout = &v8->layout,
						  .cache = v8_cache_create(process, &v8->layout),
						  .binary_owner = region->owner,
						  .label_owner = v8_label_owner_create()};
		process->settings->v8 = v8_layout_get_settings(&v8->layout);
		process->settings->copies_leaf_code = true;
	}
	v8_generated_unwinder_init(&v8->generated_unwinder, v8->frames.label_owner,
				   v8->has_perf_flag);
}

/* Unwinding needs no object layouts, so it also serves the perf maps of other versions. */
static struct frame_unwinder *find_unwinder(struct runtime_process *process, void *detected,
					    const struct code_region *region)
{
	struct v8_binary *binary = detected;
	struct v8_process *v8 = process->state;

	if (binary)
		return binary->layout.builtins_end ? &binary->builtin_unwinder : nullptr;
	return v8->layout.builtins_end ? &v8->generated_unwinder.unwinder : nullptr;
}

static enum expand_result expand_stack(struct runtime_process *process,
				       const struct runtime_sample *sample,
				       struct stack_expansion *expansion)
{
	struct v8_process *v8 = process->state;
	uint64_t weight = sample->head->weight;

	if (!is_supported(&v8->layout))
		return EXPAND_DONE;
	v8_cache_trim(v8->frames.cache);

	struct v8_frames_result result = v8_frames_expand(&v8->frames, sample, expansion);

	if (result.is_pending && !sample->must_finish)
		return EXPAND_PENDING;
	v8->total_weight += weight;
	v8->unknown_function_weight += result.has_unknown_function ? weight : 0;
	v8->unreadable_code_weight += result.has_unreadable_code ? weight : 0;
	v8->positionless_code_weight += result.has_code_without_positions ? weight : 0;
	return EXPAND_DONE;
}

static void report_diagnostics(const struct v8_process *v8, struct runtime_host *host)
{
	uint64_t threshold = v8->total_weight / 100 * REPORTED_PERCENT;

	if (!is_supported(&v8->layout) && !v8->has_perf_flag) {
		scoped(memory) char *line = alloc_printf(
			"%s, so its JavaScript functions have names only if node runs with "
			"--perf-basic-prof --interpreted-frames-native-stack",
			v8->layout.unsupported_reason);

		host->add_diagnostic(host, line);
	}
	if (v8->unknown_function_weight > threshold)
		host->add_diagnostic(
			host, "some JavaScript frames have no name: their functions were moved "
			      "or freed, or their process exited, before they were read");
	if (v8->unreadable_code_weight > threshold)
		host->add_diagnostic(
			host, "some JavaScript frames have no line and include their inlined "
			      "callees: their code was moved or freed before it was read");
	if (v8->positionless_code_weight > threshold)
		host->add_diagnostic(
			host,
			"some JavaScript frames have no line and include their inlined callees: "
			"this V8 exposes no positions for their code, as for Maglev's before Node 26");
}

static void detach_process(struct runtime_process *process)
{
	struct v8_process *v8 = process->state;

	report_diagnostics(v8, process->host);
	v8_cache_destroy(v8->frames.cache);
	if (v8->frames.label_owner)
		process->host->retire(process->host, v8->frames.label_owner);
	free(v8);
}

static const struct runtime v8_runtime = {
	.name = "V8",
	.section_type = SECTION_V8,
	.detect_binary = detect_binary,
	.destroy_binary = free,
	.attach_process = attach_process,
	.find_unwinder = find_unwinder,
	.expand_stack = expand_stack,
	.detach_process = detach_process,
};
REGISTER(runtime, v8_runtime);
