/* Finds where a Go program keeps each goroutine's pprof labels. */
#pragma once

#include "abi/go.h"
#include "runtime/go/table.h"

/* Sets the label fields of `settings`, unless the program cannot set labels. */
void go_labels_find_layout(const struct elf_file *elf, const struct go_table *table,
			   struct go_settings *settings);
