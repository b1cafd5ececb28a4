#include "runtime/python/fetch.h"

static const size_t max_part_sizes[PYTHON_PARTS] = {
	[PYTHON_HEAD] = PYTHON_CODE_HEAD_SIZE,
	[PYTHON_NAME] = 16 << 10,
	[PYTHON_FILE] = 16 << 10,
	[PYTHON_LINES] = 1 << 20,
};

struct reader python_fetch_part(struct remote_reader *remote, const struct python_layout *layout,
				enum python_part part, uint64_t address, struct buffer *buffer)
{
	struct python_object object;

	if (!remote_reader_read(remote, address, sizeof(object), &object))
		return reader_make(nullptr, 0);

	uint64_t size = python_get_part_size(layout, part, &object);

	if (size > max_part_sizes[part] ||
	    !remote_reader_read(remote, address, size, buffer_reserve(buffer, size)))
		return reader_make(nullptr, 0);
	return reader_make(buffer->data, size);
}

/*
 * A freed object keeps most of its bytes while its strings' memory is reused. It is detected by its
 * reference count, which is 0 or has been overwritten by a free-list pointer. A free-threaded build
 * has two counts: the owning thread's, and a shared one above two flag bits.
 */
static bool is_referenced(struct remote_reader *remote, const struct python_layout *layout,
			  uint64_t address, const struct python_object *object)
{
	uint32_t local_count;

	if (!layout->object_prefix)
		return object->references && object->references <= UINT32_MAX;
	return object->references >> 2 ||
	       (remote_reader_read(remote, address + layout->object_prefix - sizeof(local_count),
				   sizeof(local_count), &local_count) &&
		local_count);
}

static bool read_live_head(struct remote_reader *remote, const struct python_settings *settings,
			   const struct python_code_key *key, void *head)
{
	const struct python_object *object = head;

	return remote_reader_read(remote, key->address + settings->layout.object_prefix,
				  PYTHON_CODE_HEAD_SIZE, head) &&
	       object->type == settings->code_type &&
	       (key->is_static || is_referenced(remote, &settings->layout, key->address, object));
}

struct python_code *python_fetch_code(struct remote_reader *remote,
				      const struct python_settings *settings,
				      const struct python_code_key *key)
{
	const struct python_layout *layout = &settings->layout;
	union {
		struct python_object object;
		uint8_t bytes[PYTHON_CODE_HEAD_SIZE];
	} head = {};
	struct reader parts[PYTHON_PARTS] = {[PYTHON_HEAD] = reader_make(&head, sizeof(head))};
	struct buffer buffers[PYTHON_PARTS] = {0};
	__u64 before[PYTHON_PARTS];
	__u64 after[PYTHON_PARTS];

	if (!read_live_head(remote, settings, key, &head))
		return nullptr;
	python_locate_parts(layout, key->address, &head, before);
	for (int part = PYTHON_NAME; part < PYTHON_PARTS; part++)
		parts[part] = python_fetch_part(remote, layout, part, before[part], &buffers[part]);

	/* The process keeps running, so the head is validated last. */
	bool is_same = read_live_head(remote, settings, key, &head);

	python_locate_parts(layout, key->address, &head, after);
	is_same = is_same && memcmp(before, after, sizeof(before)) == 0 &&
		  (key->is_static || python_code_compute_checksum(layout, parts) == key->check);

	struct python_code *code = is_same ? python_code_create(layout, parts) : nullptr;

	for (int part = 0; part < PYTHON_PARTS; part++)
		buffer_release(&buffers[part]);
	return code;
}
