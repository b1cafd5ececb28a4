#include "symbol/child/reply.h"

#include "symbol/child/protocol.h"

static void define_string(struct reply_strings *strings, struct reader *message)
{
	const char *text = reader_read_string(message);
	size_t size = strlen(text) + 1;

	if (size > MAX_REPLY_STRING || strings->text.size + size > MAX_REPLY_STRINGS_SIZE) {
		reader_fail(message);
		return;
	}
	vector_push(&strings->offsets, strings->text.size);
	buffer_append(&strings->text, text, size);
}

static const char *read_string(const struct reply_strings *strings, struct reader *message)
{
	uint32_t number = reader_read_u32(message);

	if (!number || number > strings->offsets.count)
		return "";
	return strings->text.data + strings->offsets.items[number - 1];
}

static void read_result(const struct reply_strings *strings, struct reader *message,
			struct reply *out)
{
	out->count = reader_read_u32(message);
	if (out->count > MAX_INLINE_DEPTH)
		reader_fail(message);
	for (uint32_t i = 0; i < out->count && !message->failed; i++) {
		out->locations[i].function = read_string(strings, message);
		out->locations[i].file = read_string(strings, message);
		out->locations[i].line = reader_read_u32(message);
	}
}

bool reply_read_next(struct reply_strings *strings, struct reader *message, struct reply *out)
{
	out->fatal_error = out->warning = nullptr;
	out->count = 0;
	while (reader_get_remaining(message)) {
		switch (reader_read_u8(message)) {
		case REPLY_RESULT:
			read_result(strings, message, out);
			return !message->failed;
		case REPLY_FATAL_ERROR:
			out->fatal_error = reader_read_string(message);
			return !message->failed;
		case REPLY_WARNING:
			out->warning = reader_read_string(message);
			return !message->failed;
		case REPLY_STRING:
			define_string(strings, message);
			break;
		case REPLY_RESET:
			strings->text.size = strings->offsets.count = 0;
			break;
		default:
			reader_fail(message);
		}
	}
	return false;
}

void reply_strings_release(struct reply_strings *strings)
{
	buffer_release(&strings->text);
	vector_deinit(&strings->offsets);
}
