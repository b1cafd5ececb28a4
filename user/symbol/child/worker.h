/* The line service's child. */
#pragma once

/* The entry point of CHILD_COMMAND, which each program that uses the line service must dispatch. */
int dwarf_worker_main(int argc, char **argv);
