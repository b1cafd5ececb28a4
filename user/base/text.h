/* Escapes names from a profiled program, which are arbitrary bytes. */
#pragma once

#include "base/buffer.h"

/*
 * Appends valid UTF-8 that no terminal acts on: each byte of a control character, a line separator,
 * a direction override or an invalid sequence becomes \xNN.
 */
void text_append_printable(struct buffer *out, const char *bytes, size_t size);
