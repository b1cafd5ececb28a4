/* The Go runtime: unwinds and symbolizes from the pclntab, and gives BPF the TLS offset of g. */
#include "runtime/go/go.h"

#include "runtime/go/labels.h"
#include "runtime/go/rule.h"
#include "runtime/go/tls.h"

enum { MAX_INLINE_DEPTH = 128, MAX_NAME_LENGTH = 4096 };

/*
 * Lines are decoded on the output thread, from a function's start. To bound that work, each frame
 * adds BUDGET_PER_FRAME bytes to its file's budget, far more than a typical frame uses.
 */
enum { BUDGET_PER_FRAME = 16 << 10, MAX_BUDGET = 64 << 20 };

struct go_file {
	struct go_table *table;
	struct go_unwinder unwinder;
	struct go_settings settings;
	int64_t budget; /* accessed only by the output thread */
};

static void *detect_binary(const struct binary_info *info)
{
	struct go_table *table = go_table_create(info->elf);

	if (!table)
		return nullptr;

	struct go_file file = {.table = table,
			       .unwinder = go_unwinder_make(table),
			       .settings = go_tls_find(info->elf, table),
			       .budget = MAX_BUDGET};

	go_labels_find_layout(info->elf, table, &file.settings);
	return alloc_copy(&file, sizeof(file));
}

static void destroy_binary(void *binary)
{
	struct go_file *file = binary;

	go_table_destroy(file->table);
	free(file);
}

static string_id add_name(struct profile *profile, const char *name)
{
	return profile_add_bytes(profile, name, strnlen(name, MAX_NAME_LENGTH));
}

static void add_lines(struct go_file *file, const struct go_function *function,
		      const struct frame *frame, struct naming *naming)
{
	struct profile *profile = naming->profile;
	struct go_line decoded_lines[MAX_INLINE_DEPTH];
	struct source_line lines[MAX_INLINE_DEPTH];

	file->budget = MIN(file->budget + BUDGET_PER_FRAME, MAX_BUDGET);

	size_t count = go_table_find_lines(file->table, function, frame->address, &file->budget,
					   decoded_lines, MAX_INLINE_DEPTH);

	if (!count)
		return;
	for (size_t i = 0; i < count; i++) {
		const struct go_line *line = &decoded_lines[count - 1 - i];

		lines[i] = (struct source_line){i ? add_name(profile, line->function) : 0,
						add_name(profile, line->file), line->line};
	}
	profile_set_lines(profile, frame->module, frame->address,
			  (struct source_lines){lines, count});
	vector_push(&naming->resolved_symbols, (struct symbols){frame->module, frame->address});
}

static void describe_frame(void *binary, struct frame *frame, struct naming *naming)
{
	struct go_file *file = binary;
	struct go_function function;

	if (!go_table_find(file->table, frame->address, &function))
		return;
	frame->function_start = function.start;
	frame->name = add_name(naming->profile, function.name);
	if (naming->include_lines)
		add_lines(file, &function, frame, naming);
}

/* Where a process has several Go runtimes, BPF follows the first that is sampled. */
static void attach_process(struct runtime_process *process, void *binary,
			   const struct code_region *region)
{
	const struct go_file *file = binary;
	struct go_settings *settings = &process->settings->go;

	if (settings->tls_offset || settings->tls_offset_address)
		return;
	*settings = file->settings;
	if (go_table_lacks_inline_trees(file->table))
		process->host->add_diagnostic(
			process->host, "inlined Go functions are missing: the layout of this "
				       "release's runtime.moduledata is not recognized");
	if (settings->tls_offset_address)
		settings->tls_offset_address += region->bias;
}

static struct frame_unwinder *find_unwinder(struct runtime_process *process, void *binary,
					    const struct code_region *region)
{
	struct go_file *file = binary;

	return file ? &file->unwinder.base : nullptr;
}

const struct runtime go_runtime = {
	.name = "Go",
	.section_type = SECTION_GO,
	.replaces_debug_frame = true,
	.detect_binary = detect_binary,
	.destroy_binary = destroy_binary,
	.describe_frame = describe_frame,
	.attach_process = attach_process,
	.find_unwinder = find_unwinder,
};
REGISTER(runtime, go_runtime);
