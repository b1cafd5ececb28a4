#include "symbol/demangle.h"

#include <ctype.h>
#include <stdint.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "symbol/guarded_call.h"
#include "symbol/llvm_spelling.h"

constexpr size_t MAX_SYMBOL_LENGTH = 32 << 10;
constexpr size_t MAX_NAME_LENGTH = 4 << 10;

/* Specified by the Itanium C++ ABI, whose header is C++. */
char *__cxa_demangle(const char *symbol, char *buffer, size_t *size, int *status); /* NOLINT */

struct request {
	const char *symbol;
	struct buffer *out; /* has capacity for MAX_NAME_LENGTH + 1 bytes */
	bool is_valid;
	const char *llvm_name;
};

/* Back references can expand a short symbol to gigabytes, so a full buffer ends the call. */
static void append_output(const char *text, size_t size, void *context)
{
	struct buffer *out = context;

	buffer_append(out, text, MIN(size, MAX_NAME_LENGTH + 1 - out->size));
	if (out->size > MAX_NAME_LENGTH)
		guarded_abort();
}

/* Debian 12's libiberty prints a constant of over 64 bits from one byte too far into the symbol. */
static void append_rust_output(const char *text, size_t size, void *context)
{
	struct request *request = context;
	struct buffer *out = request->out;
	bool is_shifted =
		size > 16 && text[size - 1] == '_' && out->size >= 2 &&
		memcmp(out->data + out->size - 2, "0x", 2) == 0 &&
		(uintptr_t)text - (uintptr_t)request->symbol - 1 < strlen(request->symbol);

	append_output(text - is_shifted, size, out);
}

static void call_rust_demangler(void *context)
{
	struct request *request = context;

	request->is_valid = rust_demangle_callback(request->symbol, 0, append_rust_output, request);
}

static void call_gnu_demangler(void *context)
{
	struct request *request = context;

	request->is_valid =
		cplus_demangle_v3_callback(request->symbol, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP,
					   append_output, request->out);
}

static void call_llvm_demangler(void *context)
{
	struct request *request = context;

	request->llvm_name = __cxa_demangle(request->symbol, nullptr, nullptr, nullptr);
}

/* Returns true if out holds the name, which is incomplete if it exceeds MAX_NAME_LENGTH. */
static bool run_libiberty(void (*demangler)(void *), const char *symbol, struct buffer *out)
{
	struct request request = {.symbol = symbol, .out = out};

	out->size = 0;
	buffer_reserve(out, MAX_NAME_LENGTH + 1);
	if (!guarded_call(demangler, &request))
		return out->size > MAX_NAME_LENGTH;
	return request.is_valid && out->size;
}

/*
 * Neither demangler knows C++26's "Dy <type> <expression>". Rewrites "DyT_Lm1E" in symbol as a
 * vendor type with a vendor qualifier, which is also two substitution candidates and prints as
 * "T ...[1]". Returns false if symbol has no pack index.
 */
static bool rewrite_pack_indexes(const char *symbol, struct buffer *out)
{
	static const char digits[] = "0123456789";

	for (const char *start; (start = strstr(symbol, "DyT"));) {
		const char *type_end = start + 3 + strspn(start + 3, digits);

		if (*type_end != '_')
			return false;

		const char *expression = type_end + 1;
		bool is_literal = expression[0] == 'L' && expression[1];
		const char *number = expression + (is_literal ? 2 : *expression == 'T');
		int length = strspn(number, digits);
		int index_length = is_literal ? length : 1;

		if (number == expression || number[length] != (is_literal ? 'E' : '_'))
			return false;
		buffer_append(out, symbol, start - symbol);
		buffer_printf(out, "U%zu...[%.*s]u1T", strlen("...[]") + index_length, index_length,
			      is_literal ? number : "N");
		symbol = number + length + 1;
	}
	if (out->size)
		buffer_append_string(out, symbol);
	return out->size;
}

static const char *get_llvm_name(const char *symbol)
{
	struct request request = {.symbol = symbol};
	scoped(buffer) struct buffer rewritten = {};

	if (!guarded_call(call_llvm_demangler, &request))
		return nullptr;
	if (request.llvm_name || !rewrite_pack_indexes(symbol, &rewritten))
		return request.llvm_name;
	request.symbol = buffer_get_string(&rewritten);
	return guarded_call(call_llvm_demangler, &request) ? request.llvm_name : nullptr;
}

static bool run_libcxxabi(const char *symbol, struct buffer *out)
{
	const char *suffix = strchrnul(symbol, '.');
	scoped(memory) char *stripped = alloc_copy(symbol, suffix - symbol);
	const char *name = get_llvm_name(stripped);

	out->size = 0;
	if (name)
		llvm_spelling_convert(stripped, name, MAX_NAME_LENGTH, out);
	if (out->size && *suffix)
		buffer_printf(out, " [clone %s]", suffix);
	return out->size;
}

static void truncate_name(struct buffer *name)
{
	if (name->size <= MAX_NAME_LENGTH)
		return;
	name->size = MAX_NAME_LENGTH;
	buffer_append_string(name, "...");
}

static bool demangle_rust(const char *symbol, size_t length, struct buffer *out)
{
	enum { HASH_LENGTH = 20 };

	/* Legacy names are valid C++ names too; they end in "17h", a hash and "E". */
	bool is_legacy = length > HASH_LENGTH && strncmp(symbol, "_ZN", 3) == 0 &&
			 strncmp(symbol + length - HASH_LENGTH, "17h", 3) == 0;

	if ((!is_legacy && strncmp(symbol, "_R", 2) != 0) ||
	    !run_libiberty(call_rust_demangler, symbol, out))
		return false;
	truncate_name(out);
	return true;
}

/* Replaces each `old` in `text` with `new`, which must not be longer than `old`. */
static void replace_all(struct buffer *text, const char *old, const char *new)
{
	size_t old_length = strlen(old);
	size_t new_length = strlen(new);

	for (char *cursor = buffer_get_string(text); (cursor = strstr(cursor, old));
	     cursor += new_length) {
		/* The space in "> >" is removed with the first bracket. */
		size_t removed_length =
			old_length + (strncmp(cursor + old_length - 1, "> >", 3) == 0);

		memcpy(cursor, new, new_length);
		memmove(cursor + new_length, cursor + removed_length,
			strlen(cursor + removed_length) + 1);
		text->size -= removed_length - new_length;
	}
}

/* Returns the end of the template arguments that start at `cursor`, or the terminating NUL. */
static char *find_template_arguments_end(char *cursor)
{
	for (int depth = 1; *cursor && (depth += (*cursor == '<') - (*cursor == '>'));)
		cursor++;
	return cursor;
}

/* "<T, std::allocator<T> >" becomes "<T>", as in the source. */
static void drop_default_allocators(struct buffer *name)
{
	static const char allocator_prefix[] = ", std::allocator<";

	for (char *cursor = buffer_get_string(name); (cursor = strstr(cursor, allocator_prefix));) {
		char *argument = cursor + strlen(allocator_prefix);
		char *end = find_template_arguments_end(argument);
		bool is_nested = end[-1] == ' ';
		ptrdiff_t length = end - argument - is_nested;

		if (strncmp(end, "> >", 3) != 0 || cursor - name->data <= length ||
		    cursor[-length - 1] != '<' || memcmp(cursor - length, argument, length) != 0) {
			cursor = argument;
			continue;
		}
		end += strlen("> ") - is_nested;
		memmove(cursor, end, strlen(end) + 1);
		name->size -= end - cursor;
		/* An enclosing allocator's argument may match now. */
		if (memmem(name->data, cursor - name->data, allocator_prefix,
			   strlen(allocator_prefix)))
			cursor = name->data;
	}
}

/*
 * libiberty is first because it streams, so it can truncate a name of any length. It rejects
 * symbols over 1 KiB and much of the grammar since C++20, which libc++abi accepts.
 */
static bool demangle_cxx(const char *symbol, struct buffer *out)
{
	if (strncmp(symbol, "_Z", 2) != 0 ||
	    (!run_libiberty(call_gnu_demangler, symbol, out) && !run_libcxxabi(symbol, out)))
		return false;
	truncate_name(out);
	if (strstr(buffer_get_string(out), "cxx11")) {
		replace_all(out, "[abi:cxx11]", "");
		replace_all(out, "std::__cxx11::", "std::");
		replace_all(
			out,
			"std::basic_string<char, std::char_traits<char>, std::allocator<char> >",
			"std::string");
	}
	drop_default_allocators(out);
	return true;
}

/* Returns the end of the compiler-generated clone suffix at `cursor`, or nullptr if there is none.
 */
static const char *skip_clone_suffix(const char *cursor)
{
	static const char *const numbered_suffixes[] = {".isra.",	 ".constprop.", ".part.",
							".lto_priv.",	 ".llvm.",	".cold.",
							".specialized.", ".__uniq.",	".__part."};
	static const char *const plain_suffixes[] = {".cold", ".localalias"};

	for (size_t i = 0; i < ARRAY_SIZE(numbered_suffixes); i++) {
		size_t length = strlen(numbered_suffixes[i]);

		if (strncmp(cursor, numbered_suffixes[i], length) == 0 &&
		    isdigit((unsigned char)cursor[length]))
			return cursor + length + strspn(cursor + length, "0123456789");
	}
	for (size_t i = 0; i < ARRAY_SIZE(plain_suffixes); i++)
		if (strncmp(cursor, plain_suffixes[i], strlen(plain_suffixes[i])) == 0)
			return cursor + strlen(plain_suffixes[i]);
	return nullptr;
}

static void strip_clone_suffixes(char *symbol)
{
	/* In Go, such a symbol is a separate function. */
	if (strcmp(symbol, "main.cold") == 0 || strchr(symbol, '/'))
		return;
	for (char *dot = strchr(symbol, '.'); dot;) {
		const char *end = dot;

		for (const char *next; *end && (next = skip_clone_suffix(end));)
			end = next;
		if (!*end && dot != symbol) {
			*dot = '\0';
			return;
		}
		dot = *end ? strchr(end + 1, '.') : nullptr;
	}
}

/* Truncates `symbol` at '@'. Returns the suffix to append after demangling, or "" for a version. */
static const char *strip_version(char *symbol)
{
	char *cursor = strchr(symbol, '@');

	if (!cursor || cursor == symbol || strpbrk(symbol, "/ "))
		return "";
	*cursor++ = '\0';
	return strcmp(cursor, "plt") == 0 ? "@plt" : strcmp(cursor, "ifunc") == 0 ? "@ifunc" : "";
}

bool is_mangled_name(const char *name)
{
	bool has_prefix = strncmp(name, "_Z", 2) == 0 ||
			  (strncmp(name, "_R", 2) == 0 && name[2] && strchr("CMXYNI", name[2]));

	/* Identifiers are mangled with their length, which excludes C names such as _ZERO. */
	return has_prefix && strpbrk(name, "0123456789") && !strpbrk(name, "(:");
}

void demangle_symbol(const char *symbol, struct buffer *out)
{
	char stripped[MAX_SYMBOL_LENGTH + 1];

	*(char *)mempcpy(stripped, symbol, strnlen(symbol, MAX_SYMBOL_LENGTH)) = '\0';

	const char *suffix = strip_version(stripped);

	strip_clone_suffixes(stripped);

	size_t length = strlen(stripped);

	if (!demangle_rust(stripped, length, out) && !demangle_cxx(stripped, out)) {
		out->size = 0;
		buffer_append(out, stripped, length);
		truncate_name(out);
	}
	buffer_append_string(out, suffix);
	buffer_get_string(out);
}
