#include "encoding/json.h"

#include "base/text.h"

/* Printable text has only two characters that JSON must escape. */
void json_append_text(struct buffer *out, const char *text)
{
	scoped(buffer) struct buffer printable = {0};

	text_append_printable(&printable, text, strlen(text));
	buffer_append_char(out, '"');
	for (const char *rest = buffer_get_string(&printable);; rest++) {
		size_t plain = strcspn(rest, "\"\\");

		buffer_append(out, rest, plain);
		rest += plain;
		if (!*rest)
			break;
		buffer_append(out, (char[]){'\\', *rest}, 2);
	}
	buffer_append_char(out, '"');
}

/* Appends `value`, zero-padded to `min_digits` digits. */
static inline void append_digits(struct buffer *out, uint64_t value, size_t min_digits)
{
	size_t count = 1;

	for (uint64_t power = 1; power <= value / 10; power *= 10)
		count++;
	count = MAX(count, min_digits);
	for (char *digits = buffer_extend(out, count); count; value /= 10)
		digits[--count] = '0' + value % 10;
}

void json_append_decimal(struct buffer *out, uint64_t value, unsigned decimals)
{
	for (; decimals && value % 10 == 0; decimals--)
		value /= 10;
	append_digits(out, value, decimals + 1);
	if (!decimals)
		return;

	char *point = (char *)buffer_extend(out, 1) - decimals;

	memmove(point + 1, point, decimals);
	*point = '.';
}

void json_append_unsigned(struct buffer *out, uint64_t value)
{
	json_append_decimal(out, value, 0);
}

void json_append_signed(struct buffer *out, int64_t value)
{
	if (value < 0)
		buffer_append_char(out, '-');
	json_append_unsigned(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}
