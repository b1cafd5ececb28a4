#include "pipeline/sample_labels.h"

#include "abi/sample_labels.h"

label_set_id sample_labels_intern(struct profile *profile, struct reader payload)
{
	struct sample_label labels[MAX_SAMPLE_LABELS];
	size_t count = 0;

	while (reader_get_remaining(&payload) && count < MAX_SAMPLE_LABELS) {
		uint64_t key_size = reader_read_u32(&payload);
		uint64_t value_size = reader_read_u32(&payload);
		const char *text = reader_read_bytes(&payload, (key_size + value_size + 7) & ~7ULL);

		/* As in pprof's format, a label with an empty key or value is absent. */
		if (payload.failed || !key_size || !value_size)
			continue;

		string_id key = profile_add_bytes(profile, text, key_size);
		size_t index = 0;

		while (index < count && labels[index].key != key)
			index++;
		if (index == count)
			labels[count++] = (struct sample_label){
				.key = key,
				.text = profile_add_bytes(profile, text + key_size, value_size)};
	}
	return count ? profile_add_label_set(profile, labels, count) : 0;
}
