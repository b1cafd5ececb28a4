#include "symbol/symbolizer.h"

#include <fcntl.h>

#include "base/log.h"
#include "base/units.h"
#include "symbol/debug_index.h"
#include "symbol/demangle.h"

enum { QUERY_BATCH_SIZE = 1 << 16 };

struct file {
	char *path;
	struct build_id build_id;
	uint64_t identity; /* without a build id */
	uint32_t handle;
	bool has_dwarf;
	char *missing_reason;	/* why has_dwarf is false */
	char *unverified_path;	/* the file in use, if only its code and data could be compared */
	uint64_t unnamed_count; /* addresses that remain unnamed */
	uint64_t missing_line_count; /* addresses that remain without a source line */
};

struct symbolizer {
	struct sink sink;
	struct sink *next;
	struct symbolizer_options options;
	struct profile *profile;
	struct line_service *service;
	struct debug_index index;
	struct intern_table modules; /* by content, since EVENT_CLEAR resets module ids */
	VECTOR(struct file) files;
	uint64_t added_name_count;
	uint64_t added_line_count;
};

/* Returns the ELF file at path if it is the recorded build or its debug file; else nullptr. */
static struct elf_file *open_matching_file(const char *path, const struct file *file)
{
	scoped(elf_file) struct elf_file *elf = debug_file_open(AT_FDCWD, path);
	enum identity_kind kind = file_identity_get_kind(file->identity);

	if (!elf || !build_id_equal(&elf->build_id, &file->build_id))
		return nullptr;
	if (file->build_id.size || (kind && file_identity_compute(elf) == file->identity) ||
	    (kind && file_identity_compute_for_candidate(elf, kind) == file->identity))
		return TAKE(elf);
	return nullptr;
}

/* Sets file->handle from the file at path. With requires_dwarf, only if DWARF is found for it. */
static void add_candidate(struct symbolizer *symbolizer, module_id module, struct file *file,
			  const char *path, bool requires_dwarf)
{
	scoped(elf_file) struct elf_file *present = open_matching_file(path, file);
	const struct elf_file absent = {.fd = -1, .build_id = file->build_id};
	const struct elf_file *elf = present ?: &absent;
	scoped(debug_files) struct debug_files debug =
		debug_files_find(&symbolizer->options.search, elf,
				 &(struct debug_origin){AT_FDCWD, path, file->path});
	enum identity_kind kind = file_identity_get_kind(file->identity);

	file->has_dwarf = debug_file_has_dwarf(debug.debug ?: elf);
	if (requires_dwarf && !file->has_dwarf)
		return;
	file->handle = line_service_add_file(symbolizer->service, module, elf, &debug);
	if (present && (kind == IDENTITY_SYMBOLS || kind == IDENTITY_SECTIONS) &&
	    file_identity_compute(present) != file->identity)
		file->unverified_path = alloc_string(path);
	if (!file->has_dwarf && (present || debug.debug))
		file->missing_reason =
			alloc_printf("%s has no DWARF", present ? path : "its debug file");
}

static char *describe_recorded_path(const struct file *file)
{
	scoped(elf_file) struct elf_file *elf = debug_file_open(AT_FDCWD, file->path);

	if (elf)
		return alloc_string("the file at that path is another build");
	if (access(file->path, R_OK))
		return alloc_printf("cannot open it (%s)", strerror(errno));
	return alloc_string("the file at that path is not an ELF file");
}

/* Takes ownership of `cause`, which describes the recorded path, and appends the search key. */
static char *describe_missing_file(const struct file *file, char *cause)
{
	static const char *const search_keys[IDENTITY_KIND_COUNT] = {
		[IDENTITY_FILE] = "the same content",
		[IDENTITY_DEBUGLINK] = "the checksum in its .gnu_debuglink",
		[IDENTITY_SYMBOLS] = "the same code, data and symbols",
		[IDENTITY_SECTIONS] = "the same code and data",
		[IDENTITY_INODE] = "the same inode and timestamps (it exceeds 128 MiB)",
	};
	scoped(memory) char *prefix = cause ?: describe_recorded_path(file);
	const char *key = search_keys[file_identity_get_kind(file->identity)];

	if (file->build_id.size)
		return alloc_printf("%s, and found no DWARF with build id %s", prefix,
				    debug_file_format_id(&file->build_id).text);
	return alloc_printf("%s; it has no build id, and found no DWARF in a file with %s", prefix,
			    key);
}

/* The usual paths come first, so that a large directory is scanned only if necessary. */
static void add_file(struct symbolizer *symbolizer, module_id module, struct file *file)
{
	struct debug_index_entry entry = {};

	if (!file->build_id.size && !file_identity_get_kind(file->identity)) {
		file->missing_reason =
			alloc_string("the trace has neither a build id nor a content hash for it");
		return;
	}
	add_candidate(symbolizer, module, file, file->path, true);
	if (file->has_dwarf)
		return;
	if (file->build_id.size)
		entry.path = (char *)debug_index_find(&symbolizer->index, &file->build_id);
	else
		entry = debug_index_find_identity(&symbolizer->index, file->identity);
	if (entry.conflicting_path) {
		file->missing_reason = alloc_printf(
			"it has no build id, and %s and %s are different builds with its code and data",
			entry.path, entry.conflicting_path);
		return;
	}
	add_candidate(symbolizer, module, file, entry.path ?: file->path, false);
	if (!file->has_dwarf)
		file->missing_reason = describe_missing_file(file, file->missing_reason);
}

static struct file *get_module_file(struct symbolizer *symbolizer, module_id id)
{
	const struct profile *profile = symbolizer->profile;
	struct module module = *profile_get_module(profile, id);
	const char *path = profile_get_string(profile, module.path);
	size_t id_size = profile_get_string_size(profile, module.build_id);
	struct build_id build_id = {.size = id_size <= MAX_BUILD_ID_SIZE ? id_size : 0};
	scoped(buffer) struct buffer key = {0};

	memcpy(build_id.bytes, profile_get_string(profile, module.build_id), build_id.size);
	module.path = module.build_id = 0;
	buffer_append(&key, &module, sizeof(module));
	buffer_append(&key, &build_id, sizeof(build_id));
	buffer_append_string(&key, path);

	struct file *file = vector_get_or_extend(
		&symbolizer->files, intern_add(&symbolizer->modules, key.data, key.size));

	if (!file->path) {
		*file = (struct file){.path = alloc_string(path),
				      .build_id = build_id,
				      .identity = build_id.size ? 0 : module.identity};
		add_file(symbolizer, id, file);
	}
	return file;
}

struct missing_data {
	frame_id frame;
	bool name;
	bool lines;
	bool inlines; /* the recording may have lacked a .dwo file or a dwz supplement */
};

static struct missing_data get_missing_data(const struct symbolizer *symbolizer, frame_id id)
{
	const struct frame *frame = profile_get_frame(symbolizer->profile, id);
	struct source_lines stored =
		profile_get_lines(symbolizer->profile, frame->module, frame->address);
	bool is_native = frame->kind == FRAME_NATIVE && frame->module;
	string_id name = stored.count ? stored.lines[0].function : 0;
	bool has_name = name && !is_mangled_name(profile_get_string(symbolizer->profile, name));

	return (struct missing_data){
		.frame = id,
		.name = is_native && frame->unnamed && !has_name,
		.lines = is_native && symbolizer->options.lines &&
			 !(stored.count && stored.lines[0].file),
		.inlines = is_native && symbolizer->options.lines && stored.count == 1,
	};
}

/*
 * Runs before the tables are cleared, when all symbol data in the trace for their frames is read.
 */
static struct error *complete_frames(struct symbolizer *symbolizer)
{
	struct profile *profile = symbolizer->profile;
	scoped(vector) VECTOR(struct missing_data) requested = {0};

	for (frame_id id = 1; id <= intern_get_count(&profile->frames); id++) {
		const struct frame *frame = profile_get_frame(profile, id);
		struct missing_data missing = get_missing_data(symbolizer, id);

		if (!missing.name && !missing.lines &&
		    !(missing.inlines && get_module_file(symbolizer, frame->module)->has_dwarf))
			continue;
		line_service_query_frame(symbolizer->service,
					 get_module_file(symbolizer, frame->module)->handle, frame);
		vector_push(&requested, missing);
		if (requested.count % QUERY_BATCH_SIZE == 0)
			TRY(line_service_finish(symbolizer->service, UINT64_MAX));
	}
	TRY(line_service_finish(symbolizer->service, UINT64_MAX));
	vector_for_each(before, &requested) {
		struct missing_data after = get_missing_data(symbolizer, before->frame);

		symbolizer->added_name_count += before->name && !after.name;
		symbolizer->added_line_count += before->lines && !after.lines;

		struct file *file = get_module_file(
			symbolizer, profile_get_frame(profile, after.frame)->module);

		file->unnamed_count += after.name;
		file->missing_line_count += after.lines;
		/* debuginfod supplied the DWARF. */
		if (before->lines && !after.lines)
			free(TAKE(file->missing_reason));
	}
	return nullptr;
}

static int compare_by_unnamed_count(const void *left, const void *right)
{
	return COMPARE(((const struct file *)right)->unnamed_count,
		       ((const struct file *)left)->unnamed_count);
}

static void report_file(const struct file *file)
{
	if (file->unverified_path)
		log_message("%s has no build id: using %s, which has the same code and data; "
			    "a rebuild that changed only names or line numbers would match too",
			    file->path, file->unverified_path);
	if (file->unnamed_count)
		log_message(
			"%s addresses in %s have no name: %s",
			units_format_count(file->unnamed_count).text, file->path,
			file->missing_reason ?:
				"no DWARF entry covers them, and any symbol cannot be demangled");
	else if (file->missing_line_count && file->missing_reason)
		log_message("%s addresses in %s have no source line: %s",
			    units_format_count(file->missing_line_count).text, file->path,
			    file->missing_reason);
}

static void report_result(struct symbolizer *symbolizer)
{
	scoped(memory) char *warnings =
		alloc_string(line_service_totals(symbolizer->service).error_message ?: "");

	log_message("added names to %s addresses and source lines to %s",
		    units_format_count(symbolizer->added_name_count).text,
		    units_format_count(symbolizer->added_line_count).text);
	vector_sort(&symbolizer->files, compare_by_unnamed_count);
	vector_for_each(file, &symbolizer->files)
		report_file(file);
	for (char *remaining = warnings; remaining && *remaining;)
		log_message("%s", strsep(&remaining, "\n"));
}

static struct error *symbolizer_accept(struct sink *sink, const struct event *event)
{
	struct symbolizer *symbolizer = container_of(sink, struct symbolizer, sink);

	if (event->kind == EVENT_CLEAR || event->kind == EVENT_END)
		TRY(complete_frames(symbolizer));
	TRY(sink_send(symbolizer->next, event));
	if (event->kind == EVENT_FINISH)
		report_result(symbolizer);
	return nullptr;
}

static void symbolizer_destroy(struct sink *sink)
{
	struct symbolizer *symbolizer = container_of(sink, struct symbolizer, sink);

	line_service_destroy(symbolizer->service);
	debug_index_deinit(&symbolizer->index);
	intern_table_release(&symbolizer->modules);
	vector_for_each(file, &symbolizer->files) {
		free(file->path);
		free(file->missing_reason);
		free(file->unverified_path);
	}
	free(symbolizer->files.items);
	free(symbolizer);
}

struct sink *symbolizer_create(const struct symbolizer_options *options, struct profile *profile,
			       struct sink *next)
{
	struct line_service_options service = {options->lines, options->debuginfod,
					       .symbols = true};
	struct symbolizer *symbolizer = NEW(struct symbolizer);

	*symbolizer = (struct symbolizer){
		.sink = {symbolizer_accept, symbolizer_destroy, next->streams},
		.next = next,
		.options = *options,
		.profile = profile,
		.service = line_service_create(&service, profile, next),
		.index.search = &symbolizer->options.search,
	};
	return &symbolizer->sink;
}
