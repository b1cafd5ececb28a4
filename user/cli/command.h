/* A subcommand of the CLI. Each registers itself with REGISTER(command, name). */
#pragma once

#include <argp.h>

#include "base/error.h"
#include "base/registry.h"

#define DEFAULT_TRACE_PATH "unspool.pftrace"

enum { EXIT_USAGE = 2 };

struct command {
	const char *name;
	const char *summary; /* a line of --help; nullptr hides the command */
	/* argv[0] is "unspool NAME". Returns the exit status. */
	int (*run)(int argc, char **argv);
};

DECLARE_REGISTRY(command);

/* Parses `argv` in order, and adds --verbose. Exits after --help or a usage error. */
void command_parse(const struct argp *argp, int argc, char **argv, void *settings);
/* For option parsers: if `err` is not nullptr, logs it with `option` and exits with EXIT_USAGE. */
void command_check_option(const char *option, struct error *err);
/* Logs and frees `err`, which may be nullptr. Returns the exit status. */
int command_finish(struct error *err);
