#include "runtime/php/function.h"

/* In a string's type_info: it is interned, and outlives the request. */
constexpr uint32_t STRING_IS_PERMANENT = 1 << 6 | 1 << 8;
/* A read by address serves the samples of one interval, since opcache can be reset. */
constexpr uint64_t FETCH_INTERVAL_NS = 100'000'000;

struct php_function {
	struct interpreter_code code;
	char text[]; /* the name and the file, each NUL-terminated */
};

static struct frame describe_frame(struct code_owner *owner, uint64_t line, struct naming *naming)
{
	const char *text = container_of(owner, struct php_function, code.owner)->text;

	return (struct frame){.kind = FRAME_INTERPRETED,
			      .name = profile_add_string(naming->profile, text),
			      .file = profile_add_string(naming->profile, text + strlen(text) + 1),
			      .line = line};
}

static void destroy_function(struct code_owner *owner, struct naming *naming)
{
	free(container_of(owner, struct php_function, code.owner));
}

static void append_name(const struct php_names *names, struct buffer *out)
{
	const char *name = names->texts[PHP_NAME_FUNCTION];
	const char *class_name = names->texts[PHP_NAME_CLASS];
	const char *file_name = basename(names->texts[PHP_NAME_FILE]);
	/* A closure can also be made of a named function. */
	const char *closure = names->flags & PHP_FRAME_IS_CLOSURE ? strchr(name, '{') : nullptr;

	if (closure && strcmp(closure, "{closure}") == 0) /* before 8.4 */
		buffer_printf(out, "{closure:%s:%u}", file_name, names->first_line);
	else if (*name && *class_name && !closure)
		buffer_printf(out, "%s::%s", class_name, name);
	else if (*name)
		buffer_append_string(out, name);
	else if (names->flags & PHP_FRAME_IS_EVAL)
		buffer_append_string(out, "{eval}");
	else if (names->is_outermost)
		buffer_append_string(out, "{main}");
	else
		buffer_printf(out, "{include:%s}", file_name);
}

static struct interpreter_code *create_function(const struct php_names *names)
{
	scoped(buffer) struct buffer text = {};

	append_name(names, &text);
	buffer_append_char(&text, '\0');
	buffer_append_string(&text, names->texts[PHP_NAME_FILE]);

	size_t size = sizeof(struct php_function) + text.size + 1;
	struct php_function *function = alloc_zeroed(1, size);

	function->code = (struct interpreter_code){
		.owner = {describe_frame, destroy_function, code_owner_allocate_serial()},
		.memory_size = size,
		.is_complete = true};
	memcpy(function->text, text.data, text.size);
	return &function->code;
}

struct code_owner *php_function_intern(struct interpreter_cache *cache,
				       const struct php_names *names)
{
	uint32_t flags = names->flags & (PHP_FRAME_IS_CLOSURE | PHP_FRAME_IS_EVAL);
	struct php_function_key key = {.hash.low64 = (uint64_t)names->first_line << 32 | flags,
				       .is_outermost = names->is_outermost};
	bool is_pending = false;

	for (size_t i = 0; i < PHP_NAME_COUNT; i++)
		key.hash = XXH3_128bits_withSeed(names->texts[i], strlen(names->texts[i]) + 1,
						 key.hash.low64 ^ key.hash.high64);
	if (!interpreter_cache_has_complete_code(cache, &key))
		interpreter_cache_add(cache, &key, create_function(names));
	return &interpreter_cache_find(cache, &key, &is_pending)->owner;
}

struct code_owner *php_function_intern_fiber_root(struct interpreter_cache *cache)
{
	return php_function_intern(cache, &(struct php_names){.texts = {"{fiber}", "", ""}});
}

/* `out` is zeroed. An `address` of 0 is an absent string. */
static bool read_permanent_string(struct remote_reader *reader, uint64_t address, char *out)
{
	struct php_string_head string;

	return !address || (remote_reader_read(reader, address, sizeof(string), &string) &&
			    (string.type_info & (STRING_IS_PERMANENT | PHP_TYPE_MASK)) ==
				    (STRING_IS_PERMANENT | PHP_TYPE_STRING) &&
			    remote_reader_read(reader, address + sizeof(string),
					       MIN(string.length, PHP_MAX_STRING_LENGTH), out));
}

/*
 * A forked worker maps a page of opcache's shared memory only when it first accesses it, and BPF
 * cannot fault pages in. This read does, so later samples have the names.
 */
static struct interpreter_code *fetch_function(struct remote_reader *reader, const void *settings,
					       const void *untyped_key)
{
	const struct php_function_key *key = untyped_key;
	union {
		struct php_function_head head;
		uint8_t bytes[PHP_FUNCTION_SIZE];
	} function;
	uint64_t addresses[PHP_NAME_COUNT] = {};
	char texts[PHP_NAME_COUNT][PHP_MAX_STRING_LENGTH + 1] = {};

	if (!remote_reader_read(reader, key->address, sizeof(function), &function) ||
	    (function.head.type != PHP_USER_FUNCTION &&
	     function.head.type != PHP_INTERNAL_FUNCTION))
		return nullptr;

	struct php_names names = {.flags = php_get_function_flags(&function.head),
				  .is_outermost = key->is_outermost};

	addresses[PHP_NAME_FUNCTION] = function.head.name;
	if (function.head.type == PHP_USER_FUNCTION) {
		addresses[PHP_NAME_FILE] = php_get_file(settings, &function);
		names.first_line = php_get_first_line(settings, &function);
	}
	if (key->checksum &&
	    key->checksum != php_compute_checksum(&function.head, addresses[PHP_NAME_FILE]))
		return nullptr;
	if (function.head.name && function.head.class_entry &&
	    !remote_reader_read(reader, function.head.class_entry + PHP_CLASS_NAME_OFFSET,
				sizeof(*addresses), &addresses[PHP_NAME_CLASS]))
		return nullptr;
	for (size_t i = 0; i < PHP_NAME_COUNT; i++) {
		if (!read_permanent_string(reader, addresses[i], texts[i]))
			return nullptr;
		names.texts[i] = texts[i];
	}
	return *texts[PHP_NAME_FUNCTION] || *texts[PHP_NAME_FILE] ? create_function(&names) :
								    nullptr;
}

const struct interpreter_cache_type php_cache_type = {.key_size = sizeof(struct php_function_key),
						      .context_size = sizeof(struct php_settings),
						      .fetch_code = fetch_function};

struct code_owner *php_function_fetch(struct interpreter_cache *cache,
				      const struct php_frame *frame, bool is_outermost,
				      uint64_t time_ns, bool *is_pending)
{
	struct php_function_key key = {.address = frame->function,
				       .interval = time_ns / FETCH_INTERVAL_NS,
				       .checksum = frame->checksum,
				       .is_outermost = is_outermost};
	struct interpreter_code *code = interpreter_cache_find(cache, &key, is_pending);

	return code ? &code->owner : nullptr;
}
