#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/scope.h"
#include "base/standard_streams.h"
#include "cli/command.h"

static void print_help(FILE *stream)
{
	fputs("Usage: unspool COMMAND [OPTION...]\n"
	      "A sampling profiler: complete stacks without frame pointers.\n\n",
	      stream);
	registry_for_each(command, command)
		if ((*command)->summary)
			fprintf(stream, "  %-10s %s\n", (*command)->name, (*command)->summary);
	fputs("\nStart with:  sudo unspool record -- COMMAND\n"
	      "'unspool COMMAND --help' lists a command's options.\n",
	      stream);
}

int main(int argc, char **argv)
{
	if (command_finish(standard_streams_reserve()))
		return EXIT_FAILURE;
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (strcmp(argv[1], "help") == 0 && argc == 3) {
		argv[1] = argv[2];
		argv[2] = "--help";
	}
	if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
	    strcmp(argv[1], "help") == 0) {
		print_help(stdout);
		return EXIT_SUCCESS;
	}
	if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0) {
		puts("unspool " UNSPOOL_VERSION);
		return EXIT_SUCCESS;
	}
	registry_for_each(command, command) {
		if (strcmp(argv[1], (*command)->name) != 0)
			continue;

		scoped(memory) char *name = alloc_printf("unspool %s", argv[1]);

		argv[1] = name;
		return (*command)->run(argc - 1, argv + 1);
	}
	log_message("there is no command '%s'; 'unspool --help' lists them", argv[1]);
	return EXIT_USAGE;
}
