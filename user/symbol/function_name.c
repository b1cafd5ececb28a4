#include "symbol/function_name.h"

#include "symbol/demangle.h"

constexpr size_t MAX_DEFINITIONS = 16;
constexpr size_t MAX_LIST_LENGTH = 80;

static int compare_names(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

void format_function_name(const struct symtab *table, const struct symbol *symbol,
			  struct buffer *out)
{
	const char *symbols[MAX_DEFINITIONS];
	size_t symbol_count = symtab_list_definitions(table, symbol, symbols, MAX_DEFINITIONS);

	demangle_symbol(symbol->name, out);
	if (symbol_count < 2 || is_mangled_name(out->data))
		return;

	scoped(buffer) struct buffer name = {};
	scoped(buffer) struct buffer previous = {};
	scoped(buffer) struct buffer list = {};
	size_t distinct_count = 0;

	/* The variants of a constructor have one name, as do a function and its clones. */
	qsort(symbols, symbol_count, sizeof(*symbols), compare_names);
	for (size_t i = 0; i < symbol_count; i++) {
		demangle_symbol(symbols[i], &name);
		if (strcmp(name.data, buffer_get_string(&previous)) == 0)
			continue;
		distinct_count++;
		if (strcmp(name.data, out->data) != 0)
			buffer_printf(&list, "%s%s", list.size ? " or " : "", name.data);
		previous.size = 0;
		buffer_append(&previous, name.data, name.size);
	}
	if (distinct_count < 2)
		return;

	bool is_complete = symbol_count < MAX_DEFINITIONS && list.size <= MAX_LIST_LENGTH;

	buffer_printf(out, " [or %s]", is_complete ? buffer_get_string(&list) : "another");
	buffer_get_string(out);
}
