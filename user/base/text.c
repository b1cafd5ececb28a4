#include "base/text.h"

#include <stdint.h>

static bool is_printable(uint32_t code_point)
{
	bool is_control = code_point < 0xa0;
	bool is_surrogate = code_point >= 0xd800 && code_point <= 0xdfff;
	bool is_separator_or_bidi = (code_point >= 0x2028 && code_point <= 0x202e) ||
				    (code_point >= 0x2066 && code_point <= 0x2069);
	bool is_invalid_in_xml = code_point == 0xfffe || code_point == 0xffff;

	return code_point <= 0x10ffff && !is_control && !is_surrogate && !is_separator_or_bidi &&
	       !is_invalid_in_xml;
}

/* Returns the length of the printable character at the start of `bytes`, or 0. */
static size_t get_printable_length(const uint8_t *bytes, size_t size)
{
	static const uint32_t min_code_point[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};

	if (bytes[0] < 0x80)
		return bytes[0] >= ' ' && bytes[0] != 0x7f;

	size_t length = __builtin_clz(~((uint32_t)bytes[0] << 24));

	if (length < 2 || length > 4 || length > size)
		return 0;

	uint32_t code_point = bytes[0] & (0x7f >> length);

	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code_point = code_point << 6 | (bytes[i] & 0x3f);
	}
	return code_point >= min_code_point[length] && is_printable(code_point) ? length : 0;
}

void text_append_printable(struct buffer *out, const char *bytes, size_t size)
{
	size_t copied_size = 0;

	if (!size)
		return;
	for (size_t offset = 0; offset < size;) {
		size_t length =
			get_printable_length((const uint8_t *)bytes + offset, size - offset);

		if (length) {
			offset += length;
			continue;
		}
		buffer_append(out, bytes + copied_size, offset - copied_size);
		buffer_printf(out, "\\x%02x", (uint8_t)bytes[offset]);
		copied_size = ++offset;
	}
	buffer_append(out, bytes + copied_size, size - copied_size);
}
