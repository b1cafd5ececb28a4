/* Finds the TLS slot of each thread's current g, by decoding the code that accesses the slot. */
#pragma once

#include "abi/go.h"
#include "runtime/go/table.h"

/*
 * The result's tls_offset_address is an ELF address. Returns zeros if the code is not recognised.
 */
struct go_settings go_tls_find(const struct elf_file *elf, const struct go_table *table);
