#include "analysis/names.h"

#include <ctype.h>

/* State for copying a name while omitting some of its parts. */
struct scan {
	const char *cursor;
	const char *end;
	struct buffer *out;
	size_t start;	    /* offset of the name in `out` */
	size_t return_type; /* bytes before the last space that was outside all brackets */
	bool after_name;    /* a bracket here would hold arguments or parameters */
	bool in_operator;   /* a space here is part of "operator new" or "operator char" */
	bool keeps_templates;
};

static bool is_word_character(char character)
{
	return isalnum((unsigned char)character) || character == '_' || character == '$' ||
	       (character & 0x80);
}

static bool has_prefix(const struct scan *scan, const char *text)
{
	return (size_t)(scan->end - scan->cursor) >= strlen(text) &&
	       memcmp(scan->cursor, text, strlen(text)) == 0;
}

static void copy_bytes(struct scan *scan, size_t size)
{
	buffer_append(scan->out, scan->cursor, size);
	scan->cursor += size;
}

/*
 * Returns the size from the bracket at the cursor through its matching bracket, or to the end of
 * the name if it is unmatched.
 */
static size_t measure_bracket_group(const struct scan *scan)
{
	char open = *scan->cursor;
	char close = strchr("<>()[]{}", open)[1];
	int depth = 0;
	int parentheses = 0; /* comparisons in template arguments are parenthesized */

	for (const char *cursor = scan->cursor; cursor < scan->end; cursor++) {
		if (open == '<')
			parentheses += (*cursor == '(') - (*cursor == ')');
		if (parentheses > 0 || (*cursor == '>' && cursor[-1] == '-'))
			continue;
		depth += (*cursor == open) - (*cursor == close);
		if (!depth)
			return cursor + 1 - scan->cursor;
	}
	return scan->end - scan->cursor;
}

static void copy_word(struct scan *scan)
{
	size_t size = 0;

	while (scan->cursor + size < scan->end && is_word_character(scan->cursor[size]))
		size++;

	bool is_operator = size == strlen("operator") && has_prefix(scan, "operator");

	copy_bytes(scan, size);
	scan->after_name = true;
	if (!is_operator)
		return;
	scan->in_operator = true;
	if (has_prefix(scan, "()") || has_prefix(scan, "[]"))
		copy_bytes(scan, 2);
	else
		while (scan->cursor < scan->end && strchr("+-*/%^&|~!=<>,", *scan->cursor))
			copy_bytes(scan, 1);
	scan->cursor += has_prefix(scan, " <");
}

static void skip_parameters(struct scan *scan)
{
	static const char *const qualifiers[] = {" const", " volatile", " &&", " &"};
	char *name = scan->out->data + scan->start;

	scan->cursor += measure_bracket_group(scan);
	for (size_t i = 0; i < ARRAY_SIZE(qualifiers); i++)
		if (has_prefix(scan, qualifiers[i]))
			scan->cursor += strlen(qualifiers[i]);
	scan->out->size -= scan->return_type;
	memmove(name, name + scan->return_type, scan->out->size - scan->start);
	scan->return_type = 0;
}

/*
 * Replaces Rust's "<Type as Trait>::", "<Type>::" or "module::<impl Trait for Type>::" with the
 * path of Type, or of Trait if Type is a reference or a type parameter. Returns false for other
 * text.
 */
static bool copy_rust_type(struct scan *scan)
{
	bool is_impl = has_prefix(scan, "<impl ");

	if (scan->keeps_templates || *scan->cursor != '<' ||
	    (!is_impl && scan->out->size != scan->start))
		return false;

	size_t size = measure_bracket_group(scan);
	const char *end = scan->cursor + size;
	const char *first = scan->cursor + strlen(is_impl ? "<impl " : "<");
	const char *separator = is_impl ? " for " : " as ";
	const char *second = memmem(scan->cursor, size, separator, strlen(separator));

	if (scan->end - end < 2 || memcmp(end, "::", 2) != 0)
		return false;
	second = second ? second + strlen(separator) : first;

	const char *paths[] = {is_impl ? second : first, is_impl ? first : second};

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		const char *path = paths[i];
		size_t length = 0;

		while (path + length < end &&
		       (is_word_character(path[length]) || path[length] == ':'))
			length++;
		if (length < 2 || (length == 3 && memcmp(path, "dyn", 3) == 0))
			continue;
		scan->out->size = scan->start;
		scan->return_type = 0;
		buffer_append(scan->out, path, length);
		scan->cursor = end;
		scan->after_name = true;
		return true;
	}
	return false;
}

static void copy_next_token(struct scan *scan)
{
	char next = *scan->cursor;

	if (copy_rust_type(scan))
		return;
	if (is_word_character(next)) {
		copy_word(scan);
	} else if (has_prefix(scan, "[abi:") ||
		   (next == '<' && scan->after_name && !scan->keeps_templates)) {
		scan->cursor += measure_bracket_group(scan);
	} else if (next == '(' && scan->after_name) {
		skip_parameters(scan);
	} else if (has_prefix(scan, "::<") && !has_prefix(scan, "::<impl") &&
		   !scan->keeps_templates) {
		scan->cursor += strlen("::");
		scan->cursor += measure_bracket_group(scan);
	} else if (next && strchr("<([{", next)) {
		copy_bytes(scan, measure_bracket_group(scan));
	} else {
		copy_bytes(scan, 1);
		scan->after_name = scan->in_operator && next != ' ' && next != ':';
		if (next == ' ' && !scan->in_operator)
			scan->return_type = scan->out->size - scan->start;
	}
}

void name_append(struct buffer *out, const char *name, size_t size, enum name_detail detail)
{
	struct scan scan = {name, name + size, out, out->size,
			    .keeps_templates = detail == NAME_TEMPLATES};

	if (detail == NAME_FULL)
		copy_bytes(&scan, size);
	while (scan.cursor < scan.end)
		copy_next_token(&scan);
}

/* Returns the size of the C++ module suffix at the start of text, as in "@geo.core:part", or 0. */
static size_t measure_module_suffix(const char *text)
{
	size_t size = 1;

	if (*text != '@' || strcmp(text, "@plt") == 0)
		return 0;
	while (is_word_character(text[size]) ||
	       ((text[size] == '.' || text[size] == ':') && is_word_character(text[size + 1])))
		size++;
	return size;
}

/* Returns the size of a Rust suffix such as "::{{closure}}" or "::{async_fn#0}" at `text`, or 0. */
static size_t measure_closure_suffix(const char *text)
{
	static const char *const prefixes[] = {"::{{closure}}", "::{closure#", "::{async_"};

	for (size_t i = 0; *text == ':' && i < ARRAY_SIZE(prefixes); i++) {
		if (strncmp(text, prefixes[i], strlen(prefixes[i])) == 0) {
			size_t size = strcspn(text, "}");

			return size + strspn(text + size, "}");
		}
	}
	return 0;
}

void name_strip_decorations(char *name)
{
	char *out = name;

	while (*name) {
		size_t size = measure_module_suffix(name) ?: measure_closure_suffix(name);

		if (size)
			name += size;
		else
			*out++ = *name++;
	}
	*out = '\0';
}

const char *path_get_file_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash && slash[1] ? slash + 1 : path;
}
