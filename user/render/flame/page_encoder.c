#include "render/flame/page_encoder.h"

#include "base/text.h"

void page_put_signed(struct page_encoder *encoder, int64_t number)
{
	varint_append(encoder->out, encode_zigzag(number));
}

void page_put_text(struct page_encoder *encoder, const char *bytes, size_t size)
{
	encoder->text.size = 0;
	text_append_printable(&encoder->text, bytes, size);
	varint_append(encoder->out, encoder->text.size);
	buffer_append(encoder->out, encoder->text.data, encoder->text.size);
}

void page_put_string(struct page_encoder *encoder, string_id id)
{
	const struct profile *profile = encoder->profile;
	uint32_t *number = vector_get_or_extend(&encoder->number_of_string, id);

	varint_append(encoder->out, *number);
	if (*number)
		return;
	*number = ++encoder->string_count;
	page_put_text(encoder, profile_get_string(profile, id),
		      profile_get_string_size(profile, id));
}

/* A thread is listed once, even if it was renamed or called exec. */
uint32_t page_add_thread(struct page_encoder *encoder, thread_id id)
{
	uint32_t *number = vector_get_or_extend(&encoder->number_of_thread, id);

	if (!*number) {
		const struct process *process = thread_get_process(encoder->profile, id);
		uint32_t key[] = {process->parent_pid, process->pid,
				  profile_get_thread(encoder->profile, id)->tid};

		*number = intern_add(&encoder->threads, key, sizeof(key));

		thread_id *latest = vector_get_or_extend(&encoder->latest_of_thread, *number - 1);

		*latest = MAX(*latest, id);
	}
	return *number - 1;
}
