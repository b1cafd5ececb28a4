/*
 * Reads the input as perf.data, through the pipeline. It is read again as a series of records after
 * a valid header, where a mutation is not lost to a wrong size.
 */
#include "convert_input.h"
#include "source/perf_data/file.h"

static void append_record(struct buffer *file, uint32_t type, uint16_t misc, struct reader body)
{
	struct perf_event_header header = {type, misc,
					   sizeof(header) + reader_get_remaining(&body)};

	buffer_append(file, &header, sizeof(header));
	buffer_append(file, body.at, reader_get_remaining(&body));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped(buffer) struct buffer file = {};
	struct reader input = reader_make(data, size);
	struct perf_event_attr attributes = {
		.size = sizeof(attributes), .sample_id_all = 1, .sample_regs_user = 0xff0fff};

	convert_bytes(data, size, "folded");
	attributes.sample_type = reader_read_u16(&input);
	attributes.read_format = reader_read_u8(&input);
	buffer_append_string(&file, PERF_MAGIC);
	buffer_append(&file, &(uint64_t){16}, sizeof(uint64_t));
	append_record(&file, PERF_EVENT_ATTRIBUTES, 0,
		      reader_make(&attributes, sizeof(attributes)));
	while (reader_get_remaining(&input)) {
		uint32_t type = reader_read_u8(&input) & 0x5f;
		uint16_t misc = reader_read_u16(&input);
		size_t body_size = reader_read_u8(&input) * sizeof(uint64_t);

		append_record(
			&file, type, misc,
			reader_read_slice(&input, MIN(body_size, reader_get_remaining(&input))));
	}
	convert_bytes((const uint8_t *)file.data, file.size, select_format(size));
	return 0;
}
