#include "runtime/python/python.h"

#include "abi/python_layout.h"
#include "runtime/placeholder.h"
#include "runtime/python/frames.h"
#include "runtime/python/generated_code.h"
#include "runtime/python/open_waits.h"
#include "runtime/python/thread_names.h"

/* The summary reports a problem that affects more than this share of a process's weight. */
enum { REPORT_THRESHOLD_PERCENT = 1 };

struct python_process {
	struct python_frames frames;
	struct python_generated_unwinder generated_unwinder;
	struct python_thread_names thread_names;
	python_open_waits open_waits;
	size_t searched_mapping_count; /* at the last search for _asyncio */
	/* Weights of samples: */
	uint64_t total_weight;
	uint64_t unrecognised_weight; /* in the evaluation loop, before BPF had settings */
	uint64_t unread_weight;	      /* in the evaluation loop, but BPF read no frames */
	uint64_t unnamed_weight;
};

static void *detect_binary(const struct binary_info *info)
{
	return python_interpreter_find(info->elf, info->path);
}

/* Adds `bias` to each address that is set. */
static struct python_settings relocate_settings(struct python_settings settings, uint64_t bias)
{
	__u64 *addresses[] = {&settings.code_type, &settings.interpreter_list, &settings.loop_start,
			      &settings.coroutines.coroutine_type,
			      &settings.coroutines.generator_type};

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++)
		*addresses[i] += *addresses[i] ? bias : 0;
	return settings;
}

static struct python_process *create_process(struct runtime_process *process,
					     const struct python_interpreter *interpreter,
					     uint64_t bias)
{
	struct python_process *python = NEW(struct python_process);
	struct python_frames *frames = &python->frames;

	frames->interpreter = *interpreter;
	frames->bias = bias;
	frames->cache = python_cache_create(process);
	frames->placeholders = placeholder_owner_create("Python");
	frames->stack = (struct python_stack){
		.layout = &frames->interpreter.settings.layout,
		.loop = {.start = interpreter->loop_start,
			 .size = interpreter->loop_size,
			 .has_tail_calls = python_interpreter_has_tail_calls(interpreter)},
		.interpreted.gap_frame = {PLACEHOLDER_MISSING_FRAMES, frames->placeholders},
	};
	python->generated_unwinder = python_generated_unwinder_make(frames);
	python->thread_names.process = process;
	process->settings->python = relocate_settings(interpreter->settings, bias);
	return python;
}

/* Only the first interpreter in a process is read. */
static void attach_process(struct runtime_process *process, void *binary,
			   const struct code_region *region)
{
	const struct python_interpreter *interpreter = binary;

	if (!process->state && interpreter->loop_start)
		process->state = create_process(process, interpreter, region->bias);

	struct python_process *python = process->state;

	if (python && interpreter->settings.tasks.thread_task_list)
		process->settings->python.tasks = interpreter->settings.tasks;
	/* The file gets a new serial if it is opened again. */
	if (python && region->bias == python->frames.bias)
		python->frames.stack.loop.file_serial = region->serial;
}

/* An embedded V8 keeps its own unwinder for code without a file. */
static struct frame_unwinder *find_unwinder(struct runtime_process *process, void *binary,
					    const struct code_region *region)
{
	struct python_process *python = process->state;

	if (binary || process->settings->python.layout.minor < 12 ||
	    process->settings->v8.function_shared)
		return nullptr;
	return &python->generated_unwinder.base;
}

/*
 * The stack of an idle event loop does not pass through _asyncio, so the file is looked up by name.
 * Returns false while that is pending.
 */
static bool attach_asyncio(struct runtime_process *process, struct code_source *code)
{
	struct python_process *python = process->state;
	const struct python_settings *settings = &process->settings->python;
	size_t mapping_count = 0;
	struct code_region region;

	if (!settings->coroutines.frame || settings->tasks.thread_task_list)
		return true;
	for (const struct address_space *space = process->process->space; space;
	     space = space->inherited)
		mapping_count += space->mappings.count;
	if (mapping_count == python->searched_mapping_count)
		return true;
	for (const struct address_space *space = process->process->space; space;
	     space = space->inherited)
		vector_for_each(mapping, &space->mappings) {
			if (!mapping->binary ||
			    !strstr(binary_get_path(mapping->binary), "/_asyncio."))
				continue;

			enum lookup lookup = code->find_region(code, mapping->start, &region);

			/* If it is absent, it was mapped after this sample. */
			if (lookup != LOOKUP_FOUND)
				return lookup != LOOKUP_PENDING;
		}
	python->searched_mapping_count = mapping_count;
	return true;
}

/* Returns true if BPF read the sample with the layout and the code type of `settings`. */
static bool matches_settings(const struct python_sample *head,
			     const struct python_settings *settings)
{
	if (!head || !settings->code_type || head->code_type != settings->code_type)
		return false;
	if (!head->builtin_layout)
		return true;
	if (head->builtin_layout > PYTHON_LAYOUT_COUNT)
		return false;

	struct python_layout builtin = python_layouts[head->builtin_layout - 1];

	/* BPF searches the interpreters only with settings. */
	builtin.interpreter_next = settings->layout.interpreter_next;
	builtin.interpreter_threads = settings->layout.interpreter_threads;
	return memcmp(&builtin, &settings->layout, sizeof(builtin)) == 0;
}

static enum expand_result expand_stack(struct runtime_process *process,
				       const struct runtime_sample *sample,
				       struct stack_expansion *expansion)
{
	struct python_process *python = process->state;
	const struct physical_stack *physical = &expansion->physical;
	struct python_section section = python_split_section(sample->section);
	bool is_recognised = matches_settings(section.head, &process->settings->python);
	struct python_expansion_status status = {};

	if (is_recognised) {
		python_cache_trim(python->frames.cache, &process->settings->python);
		status = python_frames_expand(&python->frames, section, sample->input, expansion);
	}
	if (status.has_root) {
		struct python_thread_key key = {
			status.starts_thread ?
				section.head->root_argument & ~(uint64_t)PYTHON_TAGS :
				0,
			section.head->native_thread_id ?: sample->head->tid};

		status.is_pending |=
			!python_thread_names_update(&python->thread_names, sample->head, key);
	}
	status.is_pending |= !attach_asyncio(process, sample->code);
	if (status.is_pending && !sample->must_finish)
		return EXPAND_PENDING;

	uint64_t weight = sample->head->weight;

	python->total_weight += weight;
	python->unnamed_weight += status.has_unnamed_frame ? weight : 0;
	if (!status.has_frames &&
	    interpreter_find_loop_frame(&python->frames.stack.loop, physical, 0) < physical->count)
		*(is_recognised ? &python->unread_weight : &python->unrecognised_weight) += weight;
	return EXPAND_DONE;
}

static void list_suspended_tasks(struct runtime_process *process, const struct sample_header *head,
				 struct section_view section, struct suspended_tasks *out)
{
	struct python_process *python = process->state;
	bool is_timed = head->flags & (SAMPLE_WAIT_IS_OPEN | SAMPLE_WAIT_CONTINUES);

	if (!process->settings->python.tasks.thread_task_list)
		return;

	struct reader items = python_open_waits_update(&python->open_waits, head,
						       python_split_section(section).items);

	python_frames_list_tasks(
		&python->frames, items,
		is_timed ? head->weight : MAX(head->weight, PYTHON_TASK_SCAN_INTERVAL_NS), out);
}

static const char *find_thread_name(struct runtime_process *process,
				    const struct sample_header *head)
{
	const struct python_process *python = process->state;

	return python_thread_names_find(&python->thread_names, head->tid);
}

static bool exceeds_threshold(const struct python_process *python, uint64_t weight)
{
	return weight > python->total_weight / 100 * REPORT_THRESHOLD_PERCENT;
}

static void report_diagnostics(const struct python_process *python, struct runtime_host *host)
{
	if (*python->frames.interpreter.unsupported_build) {
		scoped(memory) char *line = alloc_printf(
			"%s kept its native frames: unspool reads 64-bit releases of "
			"CPython 3.%d to 3.%d",
			python->frames.interpreter.unsupported_build, OLDEST_PYTHON, NEWEST_PYTHON);

		host->add_diagnostic(host, line);
		return;
	}
	if (python->frames.stack.layout->minor > NEWEST_PYTHON) {
		scoped(memory) char *line = alloc_printf(
			"Python 3.%d is newer than this unspool: its frames were read with its own table of offsets",
			python->frames.stack.layout->minor);

		host->add_diagnostic(host, line);
	}
	if (exceeds_threshold(python, python->unrecognised_weight))
		host->add_diagnostic(
			host, "some Python samples kept their native frames: they were taken "
			      "before the interpreter was recognised");
	if (exceeds_threshold(python, python->unread_weight))
		host->add_diagnostic(host,
				     "some Python samples kept their native frames: the thread's "
				     "interpreter state could not be read");
	if (exceeds_threshold(python, python->unnamed_weight))
		host->add_diagnostic(
			host, "some Python frames have no name: their code was gone before it "
			      "could be read");
}

static void detach_process(struct runtime_process *process)
{
	struct python_process *python = process->state;

	report_diagnostics(python, process->host);
	interpreter_cache_destroy(python->frames.cache);
	process->host->retire(process->host, python->frames.placeholders);
	python_stack_release(&python->frames.stack);
	python_open_waits_deinit(&python->open_waits);
	python_thread_names_deinit(&python->thread_names);
	free(python);
}

const struct runtime python_runtime = {
	.name = "CPython",
	.section_type = SECTION_PYTHON,
	.detect_binary = detect_binary,
	.destroy_binary = free,
	.attach_process = attach_process,
	.find_unwinder = find_unwinder,
	.expand_stack = expand_stack,
	.list_suspended_tasks = list_suspended_tasks,
	.find_thread_name = find_thread_name,
	.detach_process = detach_process,
};
REGISTER(runtime, python_runtime);
