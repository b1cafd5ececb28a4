#include "symbol/llvm_spelling.h"

#include <ctype.h>

constexpr size_t MAX_LAMBDA_DEPTH = 32;

struct span {
	const char *start;
	const char *end;
};

static bool has_prefix(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_identifier_character(char character)
{
	return isalnum((unsigned char)character) || character == '_' || character == '$' ||
	       (character & 0x80);
}

static bool is_word(struct span token, const char *word)
{
	return (size_t)(token.end - token.start) == strlen(word) && has_prefix(token.start, word);
}

/* Returns the end of the identifier, operator name or punctuator that starts at text. */
static const char *skip_token(const char *text)
{
	static const char *const non_bracket_tokens[] = {
		"->", " < ", " > ", " <= ", " >= ", " << ", " >> ", " <=> "};
	const char *end = text;

	while (is_identifier_character(*end))
		end++;
	if (is_word((struct span){text, end}, "operator")) {
		if (has_prefix(end, "()") || has_prefix(end, "[]"))
			return end + 2;
		if (has_prefix(end, "<=>"))
			return end + 3;
		if (*end != '<')
			return end + strspn(end, "+-*/%^&|~!=>,");
		/* "operator<<int>" is operator< with a template argument. */
		end += 1 + (end[1] == '<' && end[2] && strchr("<([=", end[2]));
		return end + (*end == '=');
	}
	if (end != text)
		return end;
	for (size_t i = 0; (*text == ' ' || *text == '-') && i < ARRAY_SIZE(non_bracket_tokens);
	     i++)
		if (has_prefix(text, non_bracket_tokens[i]))
			return text + strlen(non_bracket_tokens[i]);
	return text + 1;
}

/* Like skip_token(), but a bracket is skipped together with its content. */
static const char *skip_group(const char *text)
{
	int depth = 0;

	do {
		depth += !!strchr("<([{", *text) - !!strchr(">)]}", *text);
		text = skip_token(text);
	} while (*text && depth > 0);
	return text;
}

static bool is_qualifier(const char *text)
{
	struct span token = {text, *text ? skip_token(text) : text};

	return *text == '&' || is_word(token, "const") || is_word(token, "volatile") ||
	       is_word(token, "restrict");
}

/* Returns the part of name between the return type and the requires-clause or the end. */
static struct span find_declarator(const char *name)
{
	struct span declarator = {name, name};
	bool in_operator = false; /* "operator new" and "operator unsigned int" contain spaces */

	while (*declarator.end && !has_prefix(declarator.end, " requires ")) {
		const char *token = declarator.end;

		declarator.end = skip_group(token);
		if (is_word((struct span){token, skip_token(token)}, "operator"))
			in_operator = true;
		else if (*token == '(')
			in_operator = false;
		else if (has_prefix(token, "friend ") || has_prefix(token, " [enable_if:"))
			declarator.end = skip_group(declarator.end);
		else if (*token == ' ' && !in_operator && !is_qualifier(declarator.end))
			declarator.start = declarator.end;
	}
	/* "void (*f<int>(int))(char)" returns a pointer to a function. */
	if (has_prefix(declarator.start, "(*") || has_prefix(declarator.start, "(&")) {
		const char *inner = declarator.start + 1 + strspn(declarator.start + 1, "*&");
		const char *end = skip_group(declarator.start) - 1;

		if (inner < end)
			return (struct span){inner, end};
	}
	return declarator;
}

/* Parses "'lambda'" as number 1, "'lambda0'" as 2, and so on. Returns the end, or nullptr. */
static const char *parse_unnamed_type(const char *text, const char *prefix, size_t *number)
{
	if (!has_prefix(text, prefix))
		return nullptr;

	const char *digits = text + strlen(prefix);
	const char *end = digits + strspn(digits, "0123456789");

	*number = end == digits ? 1 : strtoul(digits, nullptr, 10) + 2;
	return *end == '\'' ? end + 1 : nullptr;
}

static void append_converted(struct span text, size_t depth, size_t max_size, struct buffer *out)
{
	for (const char *token = text.start, *end; token < text.end && out->size <= max_size;
	     token = end) {
		char previous = out->size ? out->data[out->size - 1] : '\0';
		size_t number;

		if (depth < MAX_LAMBDA_DEPTH &&
		    (end = parse_unnamed_type(token, "'lambda", &number))) {
			struct span signature = {end, end};

			while (*end && signature.end == signature.start) {
				bool is_parameter_list = *end == '(';

				end = skip_group(end);
				if (is_parameter_list || !*end)
					signature.end = end;
			}
			buffer_append_string(out, "{lambda");
			append_converted(signature, depth + 1, max_size, out);
			buffer_printf(out, "#%zu}", number);
		} else if ((end = parse_unnamed_type(token, "'unnamed", &number))) {
			buffer_printf(out, "{unnamed type#%zu}", number);
		} else if (previous == ':' && has_prefix(token, "friend ")) {
			end = token + strlen("friend ");
		} else {
			end = skip_token(token);
			if ((*token == '<' || *token == '>') && *token == previous)
				buffer_append_char(out, ' ');
			buffer_append(out, token, end - token);
		}
	}
}

/* Returns the first "::" outside brackets that a lambda or an unnamed type follows, or nullptr. */
static const char *find_local_entity(const char *text)
{
	for (; *text; text = skip_group(text))
		if (has_prefix(text, "::'") || has_prefix(text, "::$_"))
			return text;
	return nullptr;
}

void llvm_spelling_convert(const char *symbol, const char *name, size_t max_size,
			   struct buffer *out)
{
	struct span declarator = {name, name + strlen(name)};
	const char *name_end = declarator.end;
	/* Special names start with a description, such as "non-virtual thunk to ". */
	bool is_special = symbol[2] == 'T' || symbol[2] == 'G';

	if (!is_special)
		declarator = find_declarator(name);
	append_converted(declarator, 0, max_size, out);
	/* The name of a local entity continues after the enclosing function's requires-clause. */
	if (symbol[2] == 'Z' && declarator.end != name_end) {
		const char *entity = find_local_entity(declarator.end);
		struct span remainder = {declarator.end, name_end};

		if (entity)
			remainder = (struct span){entity, find_declarator(entity).end};
		append_converted(remainder, 0, max_size, out);
	}
}
