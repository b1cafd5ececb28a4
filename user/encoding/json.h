/* Appends JSON values to a buffer. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

/* Appends `text` as a quoted string, escaped as in base/text.h. */
void json_append_text(struct buffer *out, const char *text);
void json_append_unsigned(struct buffer *out, uint64_t value);
void json_append_signed(struct buffer *out, int64_t value);
/* Appends value / 10^decimals exactly: (1500, 3) is 1.5. `decimals` is at most 19. */
void json_append_decimal(struct buffer *out, uint64_t value, unsigned decimals);
