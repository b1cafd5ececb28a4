/*
 * Reads the objects that name a Ruby frame. BPF computes their checksum at the time of the sample,
 * and user space uses a name only if it then computes the same one. The checksum covers the text of
 * each name, because the collector can reuse a string before it frees the objects that refer to it.
 *
 * The includer defines ruby_remote, ruby_read_remote(), clamp_to_limit() and RUBY_FUNCTION.
 */
#pragma once

#include "abi/ruby.h"

#define RUBY_FIELD(type, object, offset) (*(const type *)((const __u8 *)(object) + (offset)))

enum {
	RUBY_TYPE_MASK = 0x1f,
	RUBY_TYPE_CLASS = 0x02,
	RUBY_TYPE_MODULE = 0x03,
	RUBY_TYPE_STRING = 0x05,
	RUBY_TYPE_ARRAY = 0x07,
	/* An internal object has a second type in bits 12 to 15. */
	RUBY_INTERNAL_TYPE_MASK = 0xf01f,
	RUBY_TYPE_SPECIAL_VARIABLES = 0x201a,
	RUBY_TYPE_METHOD_ENTRY = 0x601a,
	RUBY_TYPE_ISEQ = 0x701a,
	RUBY_STRING_IS_NOT_EMBEDDED = 1 << 13,
	RUBY_ARRAY_IS_EMBEDDED = 1 << 13,
	RUBY_EMBEDDED_DATA = 16,
	RUBY_METHOD_TYPE_MASK = 0xf,
	RUBY_METHOD_TYPE_ISEQ = 0,
	RUBY_METHOD_TYPE_C_FUNCTION = 1,
	/* Offsets in rb_iseq_constant_body. */
	RUBY_BODY_INSTRUCTION_COUNT = 4,
	RUBY_BODY_INSTRUCTIONS = 8,
	RUBY_BODY_PATH = 64,
	RUBY_BODY_BASE_LABEL = 72,
	RUBY_BODY_LABEL = 80,
	RUBY_BODY_SIZE = 184,
	RUBY_HASHED_TEXT_WORDS = 8,
};

/* The smallest slot of the heap. */
union ruby_object {
	struct {
		__u64 flags, class;
		union {
			struct {
				__u64 length, text;
			} string;
			struct {
				__u64 length, capacity, items;
			} array;
			struct {
				__u64 definition, called_id, owner;
			} method;
			__u64 iseq_body;
		};
	};
	__u64 words[5];
};

struct ruby_definition {
	__u64 type;
	__u64 body; /* an iseq, or the address of a C function */
	__u64 unused[2];
	__u64 original_id;
};

struct ruby_text_hash {
	__u64 object;
	__u64 hash;
};

/* Consecutive frames often have the same path and class, so the last hashes are kept. */
struct ruby_objects {
	struct ruby_layout layout;
	struct ruby_text_hash last_path, last_class;
	__u64 word;
	__u64 text_address, text_size;
	union ruby_object object, method;
	struct ruby_definition definition;
	__u64 text_suffix[RUBY_HASHED_TEXT_WORDS];
	/* An offset is one byte, so the verifier needs no further check of it. */
	__u64 body[(256 + 16) / 8];
};

struct ruby_reader {
	ruby_remote *remote;
	struct ruby_objects *objects;
};

static inline __u64 ruby_mix_hash(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}

/* A class is a module too. */
static inline bool ruby_is_module(__u64 flags)
{
	return (flags & RUBY_TYPE_MASK) == RUBY_TYPE_CLASS ||
	       (flags & RUBY_TYPE_MASK) == RUBY_TYPE_MODULE;
}

static inline bool ruby_is_singleton_class(const struct ruby_layout *layout, __u64 flags)
{
	return (flags & RUBY_TYPE_MASK) == RUBY_TYPE_CLASS &&
	       flags >> (layout->singleton_bit & 63) & 1;
}

/* Like all reads here, gives zeros if the memory is unreadable. */
RUBY_FUNCTION __u64 ruby_read_word(const struct ruby_reader *reader, __u64 address)
{
	ruby_read_remote(reader->remote, &reader->objects->word, sizeof(__u64), address);
	return reader->objects->word;
}

/* Sets reader->objects->object, and returns its flags. A failed read is slow, so nil has none. */
RUBY_FUNCTION __u64 ruby_read_object(const struct ruby_reader *reader, __u64 address)
{
	union ruby_object *object = &reader->objects->object;

	object->flags = 0;
	if (address > 0xff && address % 8 == 0)
		ruby_read_remote(reader->remote, object, sizeof(*object), address);
	return object->flags;
}

/* Sets text_address and text_size. Returns false unless `address` is that of a string. */
RUBY_FUNCTION bool ruby_locate_text(const struct ruby_reader *reader, __u64 address)
{
	struct ruby_objects *objects = reader->objects;
	__u64 flags = ruby_read_object(reader, address);

	objects->text_address = objects->object.string.text;
	objects->text_size = objects->object.string.length;
	if (!(flags & RUBY_STRING_IS_NOT_EMBEDDED)) {
		objects->text_address = address + objects->layout.embedded_text;
		if (objects->layout.embedded_text == RUBY_EMBEDDED_DATA)
			objects->text_size = flags >> 14 & 0x1f;
	}
	return (flags & RUBY_TYPE_MASK) == RUBY_TYPE_STRING;
}

/* Hashes the length and the last bytes of the string at `address`. */
RUBY_FUNCTION __u64 ruby_hash_text(const struct ruby_reader *reader, __u64 address)
{
	struct ruby_objects *objects = reader->objects;

	if (!ruby_locate_text(reader, address))
		return 0;
	__builtin_memset(objects->text_suffix, 0, sizeof(objects->text_suffix));

	__u64 hash = objects->text_size;
	__u64 size = clamp_to_limit(hash, sizeof(objects->text_suffix));

	ruby_read_remote(reader->remote, objects->text_suffix, size,
			 objects->text_address + objects->text_size - size);
	for (int i = 0; i < RUBY_HASHED_TEXT_WORDS; i++)
		hash = ruby_mix_hash(hash, objects->text_suffix[i]);
	return hash;
}

/* `path` is a string, or a pair of the path as given and the real path, which can be nil. */
RUBY_FUNCTION __u64 ruby_select_path(const struct ruby_reader *reader, __u64 path)
{
	const __u64 *pair = &reader->objects->object.words[RUBY_EMBEDDED_DATA / 8];

	if ((ruby_read_object(reader, path) & RUBY_TYPE_MASK) != RUBY_TYPE_ARRAY)
		return path;
	return pair[1] > 0xff ? pair[1] : pair[0];
}

RUBY_FUNCTION __u64 ruby_follow_path(const struct ruby_reader *reader, __u64 address,
				     const struct ruby_field_path *path)
{
	for (int i = 0; i < RUBY_MAX_PATH_LENGTH && i < path->length && address; i++)
		address = ruby_read_word(reader, address + path->offsets[i]);
	return address;
}

RUBY_FUNCTION __u64 ruby_hash_class_name(const struct ruby_reader *reader, __u64 class)
{
	const struct ruby_layout *layout = &reader->objects->layout;
	__u64 is_singleton = ruby_is_singleton_class(layout, ruby_read_word(reader, class));

	if (is_singleton) {
		class = ruby_follow_path(reader, class, &layout->attached_object);
		if (!ruby_is_module(ruby_read_object(reader, class)))
			return 0;
	}
	return is_singleton +
	       ruby_hash_text(reader, ruby_follow_path(reader, class, &layout->class_name));
}

/* Reads the definition of reader->objects->method, and hashes the method. */
RUBY_FUNCTION __u64 ruby_hash_method(const struct ruby_reader *reader)
{
	struct ruby_objects *objects = reader->objects;
	__u64 owner = objects->method.method.owner;

	ruby_read_remote(reader->remote, &objects->definition, sizeof(objects->definition),
			 objects->method.method.definition);
	if (owner != objects->last_class.object) {
		objects->last_class.object = owner;
		objects->last_class.hash = ruby_hash_class_name(reader, owner);
	}
	return ruby_mix_hash(
		ruby_mix_hash(objects->last_class.hash, objects->definition.original_id), owner);
}

/* Sets reader->objects->body. Returns 0 unless `iseq` is the address of an iseq. */
RUBY_FUNCTION __u64 ruby_hash_iseq(const struct ruby_reader *reader, __u64 iseq)
{
	struct ruby_objects *objects = reader->objects;
	const __u64 *body = objects->body;

	if ((ruby_read_object(reader, iseq) & RUBY_INTERNAL_TYPE_MASK) != RUBY_TYPE_ISEQ)
		return 0;
	ruby_read_remote(reader->remote, objects->body, RUBY_BODY_SIZE, objects->object.iseq_body);
	if (body[RUBY_BODY_PATH / 8] != objects->last_path.object) {
		objects->last_path.object = body[RUBY_BODY_PATH / 8];
		objects->last_path.hash =
			ruby_hash_text(reader, ruby_select_path(reader, objects->last_path.object));
	}

	__u64 hash = ruby_mix_hash(ruby_hash_text(reader, body[RUBY_BODY_LABEL / 8]), body[0]);
	/* The first and last line and column. */
	const __u8 *range = (const __u8 *)body + objects->layout.body_code_location;

	hash = ruby_mix_hash(ruby_mix_hash(hash, objects->last_path.hash),
			     body[RUBY_BODY_INSTRUCTIONS / 8]);
	for (int i = 0; i < 4; i++)
		hash = ruby_mix_hash(hash, RUBY_FIELD(__u32, range, 4ULL * i));
	return hash | 1;
}

/*
 * `iseq` or `method` may be 0; otherwise reader->objects->method must be a copy of `method`.
 * Returns 0 if `iseq` is not valid.
 */
RUBY_FUNCTION __u32 ruby_compute_checksum(const struct ruby_reader *reader, __u64 iseq,
					  __u64 method)
{
	__u64 hash = iseq ? ruby_hash_iseq(reader, iseq) : 1;

	if (!hash)
		return 0;
	return ruby_mix_hash(hash, method ? ruby_hash_method(reader) : 0) >> 32 | 1;
}

static inline void ruby_objects_clear_hashes(struct ruby_objects *objects)
{
	objects->last_path = objects->last_class = (struct ruby_text_hash){};
}
