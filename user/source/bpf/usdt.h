/* USDT probes: the .note.stapsdt section, in version 3 of SystemTap's format. */
#pragma once

#include "source/bpf/probe_request.h"

/* Appends the sites of `provider`:`name` to `out`. A hyphen in `name` also matches "__". */
[[nodiscard]] struct error *usdt_find_sites(const struct elf_file *elf, const char *provider,
					    const char *name, probe_sites *out);
/*
 * Parses assembler operands such as "-4@%edi 8@16(%rsp)" for the EM_* `machine`. An operand in an
 * unsupported form, such as a symbol, becomes PROBE_ARGUMENT_UNREADABLE.
 */
void usdt_parse_arguments(uint16_t machine, const char *text, struct probe_argument_list *out);
