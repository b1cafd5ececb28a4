#include "runtime/php/php.h"

#include "runtime/php/frames.h"
#include "runtime/php/function.h"
#include "runtime/php/jit_unwinder.h"
#include "runtime/placeholder.h"

/* The summary mentions what affects more than this share of a process's weight. */
constexpr uint64_t REPORTED_PERCENT = 1;

struct php_process {
	struct php_binary binary;
	struct php_stack stack;
	struct php_jit_unwinder jit_unwinder;
	/* Weights of samples: */
	uint64_t total_weight;
	uint64_t uncaptured_weight; /* in the loop, but BPF had no settings or no reader */
	uint64_t unnamed_weight;
};

static bool is_supported(const struct php_process *php)
{
	return php->binary.settings.current_frame;
}

static void *detect_binary(const struct binary_info *info)
{
	return php_binary_detect(info->elf, info->path);
}

static struct php_process *get_or_create_state(struct runtime_process *process)
{
	if (process->state)
		return process->state;

	struct php_process *php = process->state = NEW(struct php_process);

	php->stack = (struct php_stack){
		.binary = &php->binary,
		.cache =
			interpreter_cache_create(process, &php_cache_type, &process->settings->php),
		.placeholders = placeholder_owner_create("PHP"),
	};
	php_jit_unwinder_init(&php->jit_unwinder, &php->binary, process->process,
			      php->stack.placeholders);
	return php;
}

static void on_anonymous_code(struct runtime_process *process)
{
	if (!process->state && memmem(process->process->name, COMM_SIZE, "php", strlen("php")))
		get_or_create_state(process);
}

/* Only the first interpreter in a process is read. */
static void attach_process(struct runtime_process *process, void *binary,
			   const struct code_region *region)
{
	struct php_process *php = get_or_create_state(process);

	if (!php->stack.loop.file_serial) {
		php->binary = *(const struct php_binary *)binary;
		php->jit_unwinder.bias = region->bias;
		process->settings->php = php->binary.settings;
		if (is_supported(php))
			process->settings->php.current_frame += region->bias;
	}
	/* The file gets a new serial if it is opened again. */
	if (region->bias == php->jit_unwinder.bias)
		php->stack.loop.file_serial = region->serial;
}

static struct frame_unwinder *find_unwinder(struct runtime_process *process, void *binary,
					    const struct code_region *region)
{
	struct php_process *php = process->state;
	bool may_be_attached =
		!php->stack.loop.file_serial && !php->jit_unwinder.has_searched_mappings;

	return !binary && (is_supported(php) || may_be_attached) ? &php->jit_unwinder.unwinder :
								   nullptr;
}

static enum expand_result expand_stack(struct runtime_process *process,
				       const struct runtime_sample *sample,
				       struct stack_expansion *expansion)
{
	struct php_process *php = process->state;
	struct php_stack *stack = &php->stack;
	const struct php_sample *head = sample->section.bytes;
	uint64_t weight = sample->head->weight;

	if (!is_supported(php))
		return EXPAND_DONE;

	bool is_captured =
		sample->section.size >= sizeof(*head) &&
		memcmp(&head->settings, &process->settings->php, sizeof(head->settings)) == 0;

	interpreter_cache_trim(stack->cache);
	php_stack_parse(stack, is_captured ? sample->section : (struct section_view){},
			sample->head->header.time_ns);
	if (stack->is_pending && !sample->must_finish)
		return EXPAND_PENDING;
	php_stack_merge(stack, sample->input, expansion);
	php->total_weight += weight;
	php->unnamed_weight += stack->has_unnamed_frame ? weight : 0;
	php->uncaptured_weight += !is_captured && stack->loop_indices.count ? weight : 0;
	return EXPAND_DONE;
}

static void report_diagnostics(const struct php_process *php, struct runtime_host *host)
{
	uint64_t threshold = php->total_weight / 100 * REPORTED_PERCENT;

	if (*php->binary.unsupported_build) {
		scoped(memory) char *line = alloc_printf(
			"%s kept its native frames: unspool reads 64-bit release builds of PHP 8.2 "
			"to 8.5 without thread safety (NTS)",
			php->binary.unsupported_build);

		host->add_diagnostic(host, line);
	}
	if (php->uncaptured_weight > threshold)
		host->add_diagnostic(host,
				     "some PHP samples kept their native frames: they were taken "
				     "before the interpreter was recognised, or at a tracepoint");
	if (php->unnamed_weight > threshold)
		host->add_diagnostic(host,
				     "some PHP frames have no name: their memory was not resident, "
				     "and changed before it could be read");
}

static void detach_process(struct runtime_process *process)
{
	struct php_process *php = process->state;

	report_diagnostics(php, process->host);
	interpreter_cache_destroy(php->stack.cache);
	process->host->retire(process->host, php->stack.placeholders);
	php_stack_deinit(&php->stack);
	free(php);
}

const struct runtime php_runtime = {
	.name = "PHP",
	.section_type = SECTION_PHP,
	.detect_binary = detect_binary,
	.destroy_binary = free,
	.attach_process = attach_process,
	.on_anonymous_code = on_anonymous_code,
	.find_unwinder = find_unwinder,
	.expand_stack = expand_stack,
	.detach_process = detach_process,
};
REGISTER(runtime, php_runtime);
