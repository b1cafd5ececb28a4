/* The hidden command by which unspool starts itself as the line service's child. */
#include "cli/command.h"
#include "symbol/child/protocol.h"
#include "symbol/child/worker.h"

static const struct command read_dwarf_command = {.name = CHILD_COMMAND, .run = dwarf_worker_main};
REGISTER(command, read_dwarf_command);
