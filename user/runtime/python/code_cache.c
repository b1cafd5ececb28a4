#include "runtime/python/code_cache.h"

static struct interpreter_code *get_base(struct python_code *code)
{
	return code ? &code->base : nullptr;
}

static struct interpreter_code *fetch_code(struct remote_reader *reader, const void *settings,
					   const void *key)
{
	return get_base(python_fetch_code(reader, settings, key));
}

struct interpreter_cache *python_cache_create(struct runtime_process *process)
{
	static const struct interpreter_cache_type type = {
		.key_size = sizeof(struct python_code_key),
		.context_size = sizeof(struct python_settings),
		.fetch_code = fetch_code};

	return interpreter_cache_create(process, &type, &process->settings->python);
}

void python_cache_trim(struct interpreter_cache *cache, struct python_settings *settings)
{
	/* A new epoch makes BPF copy each code object again. */
	if (interpreter_cache_trim(cache))
		settings->epoch++;
}

void python_cache_add(struct interpreter_cache *cache, const struct python_layout *layout,
		      const struct python_code_key *key, const struct reader *parts)
{
	if (!interpreter_cache_has_complete_code(cache, key))
		interpreter_cache_add(cache, key, get_base(python_code_create(layout, parts)));
}

struct python_code *python_cache_find(struct interpreter_cache *cache,
				      const struct python_code_key *key, bool *is_pending)
{
	struct interpreter_code *code = interpreter_cache_find(cache, key, is_pending);

	return code ? container_of(code, struct python_code, base) : nullptr;
}
