#include "runtime/v8/symbol.h"

#include "profile/calls.h"

static const char *const label_names[V8_LABEL_COUNT] = {
	[V8_LABEL_UNKNOWN] = "[unknown JavaScript code]",
	[V8_LABEL_REGEXP] = "[regular expression]",
	[V8_LABEL_WASM] = "[WebAssembly]",
	[V8_LABEL_STUB] = "[V8 stub]",
};

/* Every tier has the same kind, so that a function is one function in all views. */
static struct frame describe_function(struct code_owner *owner, uint64_t line,
				      struct naming *naming)
{
	const char *text = container_of(owner, struct v8_symbol, owner)->text;

	return (struct frame){.kind = FRAME_INTERPRETED,
			      .name = profile_add_string(naming->profile, text),
			      .file = profile_add_string(naming->profile, text + strlen(text) + 1),
			      .line = line};
}

static struct frame describe_label(struct code_owner *owner, uint64_t address,
				   struct naming *naming)
{
	enum v8_label label = address < V8_LABEL_COUNT ? address : V8_LABEL_UNKNOWN;
	struct module module = {.path = profile_add_string(naming->profile, JIT_MODULE_PATH)};

	return (struct frame){.kind = FRAME_JIT,
			      .module = profile_add_module(naming->profile, &module),
			      .name = profile_add_string(naming->profile, label_names[label]),
			      .unnamed = label == V8_LABEL_UNKNOWN};
}

/* Both kinds of owner are at the start of their allocation. */
static void destroy_owner(struct code_owner *owner, struct naming *naming)
{
	free(owner);
}

struct v8_symbol *v8_symbol_table_add(struct v8_symbol_table *table, const char *function,
				      const char *file)
{
	scoped(buffer) struct buffer text = {};

	buffer_append(&text, function, strlen(function) + 1);
	buffer_append(&text, file, strlen(file) + 1);

	struct v8_symbol **symbol = vector_get_or_extend(
		&table->symbols, intern_add(&table->texts, text.data, text.size));

	if (!*symbol) {
		*symbol = alloc_zeroed(1, sizeof(**symbol) + text.size);
		(*symbol)->owner = (struct code_owner){describe_function, destroy_owner,
						       code_owner_allocate_serial()};
		memcpy((*symbol)->text, text.data, text.size);
	}
	return *symbol;
}

void v8_symbol_table_clear(struct v8_symbol_table *table, struct runtime_host *host)
{
	vector_for_each(symbol, &table->symbols)
		if (*symbol)
			host->retire(host, &(*symbol)->owner);
	vector_deinit(&table->symbols);
	intern_table_release(&table->texts);
}

struct code_owner *v8_label_owner_create(void)
{
	struct code_owner *owner = NEW(struct code_owner);

	*owner = (struct code_owner){describe_label, destroy_owner, code_owner_allocate_serial()};
	return owner;
}
