#include "source/bpf/function_search.h"

#include <ctype.h>
#include <fcntl.h>

#include "base/log.h"
#include "symbol/demangle.h"

constexpr uint64_t GO_SEARCH_STEP = 16;

struct function_search function_search_make(const struct probe_file *file)
{
	struct function_search search = {.file = file, .go_table = go_table_create(file->elf)};
	struct elf_symbols *full = &search.tables[0];

	log_debug_error(elf_symbols_read_full(file->elf, full));
	if (!full->entries.size && file->debug_search) {
		struct debug_origin origin = {.root_fd = AT_FDCWD, .path = file->path};
		scoped(debug_files) struct debug_files files =
			debug_files_find(file->debug_search, file->elf, &origin);

		log_debug_error(files.debug ? elf_symbols_read_full(files.debug, full) :
					      elf_symbols_read_mini(file->elf, full));
	}
	log_debug_error(elf_symbols_read_dynamic(file->elf, &search.tables[1]));
	return search;
}

void function_search_release(struct function_search *search)
{
	for (size_t i = 0; i < ARRAY_SIZE(search->tables); i++)
		elf_symbols_release(&search->tables[i]);
	go_table_destroy(search->go_table);
}

/* Returns the identifier that any mangled form of `name` contains. It is empty for an operator. */
static char *copy_last_identifier(const char *name)
{
	size_t end = strstr(name, "operator") ? 0 : strcspn(name + 1, "(<[{") + 1;
	size_t start = end;

	while (start && (isalnum((unsigned char)name[start - 1]) || name[start - 1] == '_'))
		start--;
	return alloc_copy(name + start, end - start);
}

static bool matches_symbol(const char *symbol, const char *name, const char *identifier,
			   struct buffer *demangled)
{
	size_t length = strlen(name);

	if (strncmp(symbol, name, length) == 0 && (!symbol[length] || symbol[length] == '@'))
		return true;
	/* These are fragments of a function, which are not entered once for each call. */
	if (!strstr(symbol, identifier) || strstr(symbol, ".cold") || strstr(symbol, ".part."))
		return false;
	demangle_symbol(symbol, demangled);
	return strncmp(demangled->data, name, length) == 0 &&
	       strchr("(<[", demangled->data[length]);
}

static void add_function(code_ranges *functions, struct code_range added)
{
	vector_for_each(function, functions)
		if (function->start == added.start) {
			function->size = MAX(function->size, added.size);
			return;
		}
	vector_push(functions, added);
}

static struct error *search_symbols(const struct elf_symbols *symbols, const char *name,
				    code_ranges *out)
{
	scoped(memory) char *identifier = copy_last_identifier(name);
	scoped(buffer) struct buffer demangled = {};

	for (size_t i = 0; i < elf_symbols_get_count(symbols); i++) {
		Elf64_Sym symbol = elf_symbols_get(symbols, i);
		unsigned type = ELF64_ST_TYPE(symbol.st_info);

		if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF ||
		    !symbol.st_name ||
		    !matches_symbol(symbols->names.data + symbol.st_name, name, identifier,
				    &demangled))
			continue;
		if (type == STT_GNU_IFUNC)
			return error_create(ENOTSUP,
					    "it is an IFUNC, whose symbol is only a resolver; name "
					    "the implementation that `unspool report` shows");
		add_function(out, (struct code_range){symbol.st_value, symbol.st_size});
	}
	return nullptr;
}

static void search_go_table(const struct function_search *search, const char *name,
			    code_ranges *out)
{
	vector_for_each(segment, &search->file->elf->segments) {
		uint64_t size = MIN(segment->p_filesz, (uint64_t)search->file->elf->status.st_size);

		for (uint64_t offset = 0; elf_segment_is_executable(segment) && offset < size;) {
			uint64_t address = segment->p_vaddr + offset;
			struct go_function function;

			if (!go_table_find(search->go_table, address, &function) ||
			    function.end <= address) {
				offset += GO_SEARCH_STEP;
				continue;
			}
			if (strcmp(function.name, name) == 0)
				add_function(out,
					     (struct code_range){function.start,
								 function.end - function.start});
			offset += MIN(function.end - address, size);
		}
	}
}

struct error *function_search_find(const struct function_search *search, const char *name,
				   code_ranges *out)
{
	size_t initial_count = out->count;

	for (size_t i = 0; i < ARRAY_SIZE(search->tables); i++)
		TRY(search_symbols(&search->tables[i], name, out));
	if (search->go_table && out->count == initial_count)
		search_go_table(search, name, out);
	return nullptr;
}
