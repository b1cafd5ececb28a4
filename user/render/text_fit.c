#include "render/text_fit.h"

#include <ctype.h>
#include <fnmatch.h>
#include <locale.h>
#include <wchar.h>

#include "base/intern.h"

#define ELLIPSIS ".."
enum { ELLIPSIS_WIDTH = sizeof(ELLIPSIS) - 1 };

static bool is_continuation_byte(char byte)
{
	return (byte & 0xc0) == 0x80;
}

/* Returns the column width of one non-ASCII UTF-8 character, independent of the user's locale. */
static size_t get_character_width(const char *bytes, size_t size)
{
	static locale_t utf8; /* cached, because newlocale() reads a file */
	wchar_t character = L'?';

	utf8 = utf8 ?: newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);

	locale_t previous = uselocale(utf8);

	mbrtowc(&character, bytes, size, &(mbstate_t){0});

	int width = wcwidth(character);

	uselocale(previous);
	return abs(width);
}

/*
 * Consumes characters from one end of `text` while they fit in `*free_width`, which is decremented.
 * Returns their size in bytes.
 */
static size_t consume_characters(const char *text, size_t size, bool from_end, size_t *free_width)
{
	size_t consumed_size = 0;

	while (consumed_size < size) {
		size_t length = 1;
		size_t width = 1;

		while (consumed_size + length < size &&
		       is_continuation_byte(text[from_end ? size - consumed_size - length :
							    consumed_size + length]))
			length++;
		if (length > 1)
			width = get_character_width(
				text + (from_end ? size - consumed_size - length : consumed_size),
				length);
		if (width > *free_width)
			break;
		*free_width -= width;
		consumed_size += length;
	}
	return consumed_size;
}

size_t fit_measure_width(const char *text, size_t size)
{
	size_t free_width = SIZE_MAX;
	size_t ascii = 0;

	while (ascii < size && isascii(text[ascii]))
		ascii++;
	if (ascii < size)
		consume_characters(text + ascii, size - ascii, false, &free_width);
	return ascii + (SIZE_MAX - free_width);
}

static void append_truncated(struct buffer *out, const char *text, size_t width, bool keeps_end)
{
	size_t size = strlen(text);
	size_t free_width = width - MIN(width, ELLIPSIS_WIDTH);

	if (fit_measure_width(text, size) <= width) {
		buffer_append(out, text, size);
		return;
	}

	size_t kept = consume_characters(text, size, keeps_end, &free_width);

	if (!keeps_end)
		buffer_append(out, text, kept);
	buffer_append(out, ELLIPSIS, MIN(width, ELLIPSIS_WIDTH));
	if (keeps_end)
		buffer_append(out, text + size - kept, kept);
}

void fit_keeping_start(struct buffer *out, const char *text, size_t width)
{
	append_truncated(out, text, width, false);
}

void fit_keeping_end(struct buffer *out, const char *text, size_t width)
{
	append_truncated(out, text, width, true);
}

struct item {
	char *text;
	int priority;
	bool kept;
};

/* Splits `list` in place. The returned items point into `list`; the caller frees the array. */
static struct item *split_list(char *list, size_t *count)
{
	VECTOR(struct item) items = {0};

	while (list)
		vector_push(&items,
			    (struct item){strsep(&list, (char[]){FIT_SEPARATOR, 0}), .kept = true});
	*count = items.count;
	return items.items;
}

/* Sets `out` to the kept items, joined by `separator`. Returns whether they fit in `width`. */
static bool join_items(struct buffer *out, const struct item *items, size_t count,
		       const char *separator, enum name_detail detail, size_t width)
{
	out->size = 0;
	for (size_t i = 0; i < count; i++) {
		const char *text = items[i].kept ? items[i].text : ELLIPSIS;

		if (i && !items[i].kept && !items[i - 1].kept)
			continue;
		buffer_append_string(out, i ? separator : "");
		name_append(out, text, strlen(text), detail);
	}
	return fit_measure_width(out->data, out->size) <= width;
}

/* A closure's name is meaningless without its enclosing function. */
static bool is_rust_closure(const char *name)
{
	return strncmp(name, "{{closure}}", strlen("{{closure}}")) == 0 ||
	       strncmp(name, "{closure#", strlen("{closure#")) == 0;
}

/* Returns the part of `name` after the first "::" outside brackets, or nullptr. */
static char *skip_outer_scope(char *name)
{
	for (int depth = 0; *name; name++) {
		if (!depth && name[0] == ':' && name[1] == ':')
			return is_rust_closure(name + 2) ? nullptr : name + 2;
		depth += (strchr("<({", *name) != nullptr) - (strchr(">)}", *name) != nullptr);
	}
	return nullptr;
}

/* Drops outer scopes first. A placeholder such as "libc.so.6+0x271d0" keeps its address. */
static void fit_bare_name(struct buffer *out, char *name, size_t width)
{
	size_t name_width = fit_measure_width(name, strlen(name));

	for (char *inner; name_width > width && (inner = skip_outer_scope(name)); name = inner)
		name_width -= fit_measure_width(name, inner - name);

	char *address = strstr(name, "+0x");

	if (!address || strlen(address) + ELLIPSIS_WIDTH > width) {
		fit_keeping_start(out, name, width);
		return;
	}
	*address = '\0';
	fit_keeping_start(out, name, width - 1 - strlen(address + 1));
	buffer_printf(out, "+%s", address + 1);
}

static void fit_function(struct buffer *out, char *name, enum name_detail max_detail, size_t width)
{
	scoped(buffer) struct buffer text = {0};
	struct item item = {name, .kept = true};

	while (!join_items(&text, &item, 1, "", max_detail, width) && max_detail != NAME_BARE)
		max_detail--;
	fit_bare_name(out, buffer_get_string(&text), width);
}

/* Reduces each item to its bare name with only the innermost scope. */
static void shorten_names(struct item *items, size_t count)
{
	scoped(buffer) struct buffer bare = {0};

	for (size_t i = 0; i < count; i++) {
		bare.size = 0;
		name_append(&bare, items[i].text, strlen(items[i].text), NAME_BARE);

		char *name = buffer_get_string(&bare);

		for (char *inner; (inner = skip_outer_scope(name)) && skip_outer_scope(inner);)
			name = inner;
		memcpy(items[i].text, name, strlen(name) + 1);
	}
}

/*
 * Returns the index of the call with priority `rank` in a chain: the last call, then the first,
 * then the others from the end. A chain of callers is kept in order.
 */
static size_t get_index_by_priority(size_t rank, size_t count, bool is_caller_chain)
{
	if (is_caller_chain)
		return rank;
	return rank == 1 ? 0 : count - MAX(rank, 1);
}

void fit_functions(struct buffer *out, const char *list, bool is_caller_chain,
		   enum name_detail max_detail, size_t width)
{
	const char *arrow = is_caller_chain ? " <- " : " -> ";
	scoped(memory) char *copy = alloc_string(list);
	scoped(buffer) struct buffer text = {0};
	size_t count;
	scoped(memory) struct item *items = split_list(copy, &count);

	if (count == 1) {
		fit_function(out, items->text, max_detail, width);
		return;
	}
	if (!join_items(&text, items, count, arrow, NAME_BARE, width)) {
		shorten_names(items, count);
		for (size_t i = 0; i < count; i++)
			items[i].kept = false;
		for (size_t rank = 0; rank < count; rank++) {
			struct item *item =
				&items[get_index_by_priority(rank, count, is_caller_chain)];

			item->kept = true;
			if (!join_items(&text, items, count, arrow, NAME_FULL, width)) {
				item->kept = !rank;
				break;
			}
		}
		if (!join_items(&text, items, count, arrow, NAME_FULL, width)) {
			fit_bare_name(out,
				      items[get_index_by_priority(0, count, is_caller_chain)].text,
				      width);
			return;
		}
	}
	buffer_append(out, text.data, text.size);
}

enum { PRIORITY_NONE, PRIORITY_OPTION, PRIORITY_WORD, PRIORITY_FILE };

/* Returns whether `option` is a compiler option whose argument is an output file. */
static bool is_output_option(const char *option)
{
	return fnmatch("-@(o|M[DFQT]|MMD|dump*|dependency-file)", option, FNM_EXTMATCH) == 0;
}

static int get_argument_priority(const char *argument, const char *previous)
{
	const char *extension = strrchr(path_get_file_name(argument), '.');

	if (*argument == '-')
		return PRIORITY_OPTION;
	if (!extension || extension == argument || !isalpha((unsigned char)extension[1]))
		return *previous == '-' ? PRIORITY_OPTION : PRIORITY_WORD;
	return is_output_option(previous) ? PRIORITY_OPTION : PRIORITY_FILE;
}

/*
 * Assigns each argument a priority and clears its `kept` flag. A repeated file name gets
 * PRIORITY_NONE.
 */
static void prioritize_arguments(struct item *items, size_t count, size_t width)
{
	scoped(intern_table) struct intern_table files = {0};

	for (size_t i = 1; i < count; i++) {
		char *file = (char *)path_get_file_name(items[i].text);
		uint32_t previous_count = intern_get_count(&files);

		items[i].kept = false;
		items[i].priority = get_argument_priority(items[i].text, items[i - 1].text);
		if (items[i].priority != PRIORITY_FILE)
			continue;
		if (intern_add(&files, file, strlen(file)) <= previous_count)
			items[i].priority = PRIORITY_NONE;
		else if (strlen(items[i].text) > width / 2)
			items[i].text = file;
	}
}

static void select_arguments(struct item *items, size_t count, size_t width, struct buffer *text)
{
	size_t remaining_attempts = 64; /* bounds the cost: each attempt joins all items */

	for (int priority = PRIORITY_FILE; priority > PRIORITY_NONE; priority--) {
		for (size_t i = 1; i < count && remaining_attempts; i++) {
			if (items[i].priority != priority)
				continue;
			remaining_attempts--;
			items[i].kept = true;
			items[i].kept = join_items(text, items, count, " ", NAME_FULL, width);
			if (!items[i].kept && priority == PRIORITY_OPTION)
				return;
		}
	}
}

void fit_command(struct buffer *out, const char *list, size_t width)
{
	scoped(memory) char *copy = alloc_string(list);
	scoped(buffer) struct buffer text = {0};
	size_t count;
	scoped(memory) struct item *items = split_list(copy, &count);

	/* A process title such as "sshd: me@pts/0" is not a path. */
	if (!strchr(items->text, ' ') && strchr("/.", *items->text))
		items->text = (char *)path_get_file_name(items->text);
	if (!join_items(&text, items, count, " ", NAME_FULL, width)) {
		prioritize_arguments(items, count, width);
		select_arguments(items, count, width, &text);
		join_items(&text, items, count, " ", NAME_FULL, width);
	}
	fit_keeping_start(out, buffer_get_string(&text), width);
}
