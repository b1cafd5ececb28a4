/*
 * Usage: names demangle
 *        names symbols|lines|image FILE [DEBUG_DIR...]
 *        names trace TRACE FILE
 *
 * Reads a symbol or a hexadecimal ELF address from each line of stdin, and prints a line for each:
 * the name, or with tabs between them the function, file and line of each call, outermost first.
 * `image` is `symbols` on a copy in memory, as for the vDSO.
 * `trace` prints the same, after the address, for each frame that a trace has in that file.
 */
#include <fcntl.h>

#include "base/clock.h"
#include "base/log.h"
#include "format/trace_reader.h"
#include "profile/calls.h"
#include "symbol/child/protocol.h"
#include "symbol/child/worker.h"
#include "symbol/demangle.h"
#include "symbol/function_name.h"
#include "symbol/line_service.h"

static void demangle_lines(void)
{
	scoped(buffer) struct buffer name = {0};
	scoped(memory) char *line = nullptr;

	for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
		*strchrnul(line, '\n') = '\0';
		demangle_symbol(line, &name);
		puts(name.data);
	}
}

static struct error *ignore_event(struct sink *sink, const struct event *event)
{
	return nullptr;
}

static void print_frame(const struct profile *profile, frame_id frame, bool lines)
{
	struct calls calls = frame_get_calls(profile, frame);

	for (size_t i = 0; i < calls.count; i++) {
		struct call call = calls_get(&calls, i);

		printf("%s%s", i ? "\t" : "", profile_get_string(profile, call.name));
		if (lines)
			printf("\t%s\t%u", profile_get_string(profile, call.file), call.line);
	}
	putchar('\n');
}

static struct error *symbolize_addresses(const struct elf_file *elf,
					 const struct debug_files *debug, bool lines)
{
	scoped(profile) struct profile *profile = profile_create();
	struct sink sink = {.accept = ignore_event};
	scoped(line_service) struct line_service *service =
		line_service_create(&(struct line_service_options){.lines = lines}, profile, &sink);
	struct module file = {.path = profile_add_string(profile, "the file")};
	module_id module = profile_add_module(profile, &file);
	uint32_t handle = line_service_add_file(service, module, elf, debug);
	scoped(symtab) struct symtab *table = nullptr;
	scoped(vector) VECTOR(frame_id) frames = {0};
	scoped(buffer) struct buffer name = {0};

	TRY(symtab_create(elf, debug->debug, &table));
	for (char line[32]; fgets(line, sizeof(line), stdin);) {
		struct frame frame = {.address = strtoull(line, nullptr, 16), .module = module};
		struct symbol symbol = {.name = "?"};

		frame.unnamed = !symtab_find(table, frame.address, &symbol);
		format_function_name(table, &symbol, &name);
		frame.name = profile_add_string(profile, name.data);
		vector_push(&frames, profile_add_frame(profile, &frame));
		line_service_query_frame(service, handle, &frame);
	}
	line_service_drop_file(service, handle);
	TRY(line_service_finish(service, clock_get_time_ns() + 60 * NS_PER_SECOND));
	vector_for_each(frame, &frames)
		print_frame(profile, *frame, lines);

	struct line_service_totals totals = line_service_totals(service);

	log_message("child: %zu us", totals.cpu_ns / NS_PER_US);
	if (totals.error_message && !totals.unresolved_count)
		log_message("%s", totals.error_message);
	return totals.unresolved_count ? error_create(EIO, "%s", totals.error_message) : nullptr;
}

static struct error *symbolize_file(int argc, char **argv)
{
	struct debug_search search = {(const char *const *)argv + 3, argc - 3};
	scoped(elf_file) struct elf_file *elf = nullptr;

	TRY(elf_file_open(open(argv[2], O_RDONLY | O_CLOEXEC), &elf));
	if (strcmp(argv[1], "image") == 0) {
		scoped(buffer) struct buffer image = {0};

		TRY(elf_file_read(elf, 0, elf->status.st_size, &image));
		elf_file_destroy(TAKE(elf));
		TRY(elf_file_open_image(&image, &elf));
	}

	scoped(debug_files) struct debug_files debug =
		debug_files_find(&search, elf, &(struct debug_origin){AT_FDCWD, argv[2]});

	return symbolize_addresses(elf, &debug, strcmp(argv[1], "lines") == 0);
}

static struct error *print_trace_frames(const char *trace, const char *file)
{
	scoped(profile) struct profile *profile = profile_create();

	TRY(trace_read_path(trace, profile, &(struct sink){.accept = ignore_event}));
	for (frame_id id = 1; id <= intern_get_count(&profile->frames); id++) {
		const struct frame *frame = profile_get_frame(profile, id);

		if (strcmp(profile_get_string(profile,
					      profile_get_module(profile, frame->module)->path),
			   file) != 0)
			continue;
		printf("%zx\t", frame->address);
		print_frame(profile, id, true);
	}
	return nullptr;
}

int main(int argc, char **argv)
{
	if (argc > 1 && strcmp(argv[1], CHILD_COMMAND) == 0)
		return dwarf_worker_main(argc - 1, argv + 1);
	if (argc < 3) {
		demangle_lines();
		return EXIT_SUCCESS;
	}
	log_set_verbose();
	if (argc == 4 && strcmp(argv[1], "trace") == 0)
		return log_debug_error(print_trace_frames(argv[2], argv[3]));
	return log_debug_error(symbolize_file(argc, argv));
}
