#include "symbol/dwarf/source_map.h"

#include <ctype.h>
#include <dwarf.h>

#include "base/intern.h"
#include "symbol/debug_file.h"
#include "symbol/demangle.h"
#include "symbol/dwarf/die_name.h"
#include "symbol/dwarf/split_unit.h"
#include "symbol/function_name.h"

struct unit {
	struct scopes *scopes; /* nullptr until the unit is read */
	struct line_table *lines;
	struct split_unit *split; /* nullptr unless the unit is a skeleton */
};

struct source_map {
	const struct elf_file *elf;
	const struct elf_file *supplement; /* of dwz */
	struct dwarf_package package;
	bool has_failed;
	struct error *first_error;

	bool has_read_symbols;
	struct symtab *symbols;
	struct buffer outer_name;

	bool is_open;
	struct dwarf_file file;
	struct dwarf_file supplement_file;
	bool has_all_ranges;
	range_list unit_ranges;		  /* to the offset of the unit's entry */
	struct intern_table unit_offsets; /* assigns an index to each unit */
	VECTOR(struct unit) units;
	struct intern_table origins; /* indexes inlined functions by DIE pointer */
	VECTOR(char *) origin_names;
};

struct source_map *source_map_create(const struct elf_file *elf, const struct elf_file *supplement)
{
	struct source_map *map = NEW(struct source_map);

	map->elf = elf;
	if (supplement && debug_file_is_package(supplement))
		map->package.elf = supplement;
	else
		map->supplement = supplement;
	return map;
}

void source_map_destroy(struct source_map *map)
{
	if (!map)
		return;
	vector_for_each(unit, &map->units) {
		scopes_destroy(unit->scopes);
		line_table_destroy(unit->lines);
		split_unit_destroy(unit->split);
	}
	vector_for_each(name, &map->origin_names)
		free(*name);
	free(map->units.items);
	free(map->origin_names.items);
	free(map->unit_ranges.items);
	intern_table_release(&map->unit_offsets);
	intern_table_release(&map->origins);
	dwarf_file_deinit(&map->file);
	dwarf_file_deinit(&map->supplement_file);
	dwarf_package_deinit(&map->package);
	error_destroy(map->first_error);
	symtab_destroy(map->symbols);
	buffer_release(&map->outer_name);
	free(map);
}

/* Consumes err, which may be nullptr. */
static void record_error(struct source_map *map, struct error *err)
{
	if (map->has_failed) {
		error_destroy(err);
		return;
	}
	map->first_error = err;
	map->has_failed = err != nullptr;
}

struct error *source_map_take_error(struct source_map *map)
{
	return TAKE(map->first_error);
}

static bool find_symbol(struct source_map *map, uint64_t address, struct symbol *out)
{
	if (!map->has_read_symbols)
		record_error(map, symtab_create(map->elf, nullptr, &map->symbols));
	map->has_read_symbols = true;
	return map->symbols && symtab_find(map->symbols, address, out);
}

static void read_aranges(struct source_map *map)
{
	Dwarf_Aranges *aranges;
	size_t count;

	if (dwarf_getaranges(map->file.dwarf, &aranges, &count) != 0)
		return;
	for (size_t i = 0; i < count; i++) {
		Dwarf_Addr start;
		Dwarf_Word size;
		Dwarf_Off offset;

		if (dwarf_getarangeinfo(dwarf_onearange(aranges, i), &start, &size, &offset) != 0 ||
		    start < map->file.lines.code_start || !size)
			continue;
		vector_push(&map->unit_ranges, (struct range){start, start + size, offset});
		intern_add(&map->unit_offsets, &offset, sizeof(offset));
	}
	ranges_sort(&map->unit_ranges);
}

/* clang lists none of its units in .debug_aranges. */
static void read_unlisted_ranges(struct source_map *map)
{
	size_t header_size;
	Dwarf_Die die;
	int status;

	map->has_all_ranges = true;
	for (Dwarf_Off cursor = 0, next;
	     (status = dwarf_nextcu(map->file.dwarf, cursor, &next, &header_size, nullptr, nullptr,
				    nullptr)) == 0;
	     cursor = next) {
		Dwarf_Off offset = cursor + header_size;

		if (!intern_find(&map->unit_offsets, &offset, sizeof(offset)) &&
		    dwarf_offdie(map->file.dwarf, offset, &die))
			scopes_add_ranges(&die, map->file.lines.code_start, offset,
					  &map->unit_ranges);
	}
	if (status < 0)
		record_error(map,
			     error_create(ENOEXEC, "cannot read a unit header in .debug_info: %s",
					  dwarf_errmsg(-1)));
	ranges_sort(&map->unit_ranges);
}

static void open_dwarf(struct source_map *map)
{
	map->is_open = true;
	record_error(map, dwarf_file_init(&map->file, map->elf));
	if (!map->file.dwarf)
		return;
	if (map->supplement) {
		record_error(map, dwarf_file_init(&map->supplement_file, map->supplement));
		dwarf_setalt(map->file.dwarf, map->supplement_file.dwarf);
	} else if (elf_file_find_section(map->elf, ".gnu_debugaltlink")) {
		struct build_id id = debug_file_get_supplement_id(map->elf);

		record_error(map, error_create(ENOENT, "found no dwz supplement with build id %s",
					       debug_file_format_id(&id).text));
	} else if (elf_file_find_section(map->elf, ".debug_sup")) {
		record_error(map,
			     error_create(ENOTSUP, "the supplement in .debug_sup is unsupported"));
	}
	read_aranges(map);
}

static void read_unit(struct source_map *map, Dwarf_Die *die, struct unit *unit)
{
	Dwarf_Attribute attribute;
	const char *directory = dwarf_formstring(dwarf_attr(die, DW_AT_comp_dir, &attribute));
	Dwarf_Word line_table_offset = UINT64_MAX;

	dwarf_formudata(dwarf_attr(die, DW_AT_stmt_list, &attribute), &line_table_offset);
	unit->lines =
		line_table_create(&map->file.lines, line_table_offset, directory ? directory : "");
	if (split_unit_get_file_name(die))
		record_error(map, split_unit_create(&map->file, die, &map->package, &unit->split));
	unit->scopes = scopes_create(unit->split ? &unit->split->die : die,
				     unit->split ? &unit->split->tables : nullptr,
				     map->file.lines.code_start);
}

static struct unit *find_unit(struct source_map *map, uint64_t address)
{
	Dwarf_Die die;

	if (!map->is_open)
		open_dwarf(map);
	if (map->file.dwarf && !map->has_all_ranges && !ranges_find(&map->unit_ranges, address))
		read_unlisted_ranges(map);

	const struct range *range = ranges_find(&map->unit_ranges, address);

	if (!range)
		return nullptr;

	struct unit *unit = vector_get_or_extend(
		&map->units, intern_add(&map->unit_offsets, &range->value, sizeof(range->value)));

	if (!unit->scopes && dwarf_offdie(map->file.dwarf, range->value, &die))
		read_unit(map, &die, unit);
	else if (!unit->scopes)
		record_error(map, error_create(ENOEXEC, "cannot read the unit at offset %#zx: %s",
					       range->value, dwarf_errmsg(-1)));
	return unit->scopes ? unit : nullptr;
}

static bool is_identifier_character(char character)
{
	return isalnum((unsigned char)character) || character == '_';
}

static bool has_word(const char *text, const char *word, size_t length)
{
	for (const char *cursor = text; *cursor; cursor++)
		if (strncmp(cursor, word, length) == 0 &&
		    !is_identifier_character(cursor[length]) &&
		    (cursor == text || !is_identifier_character(cursor[-1])))
			return true;
	return false;
}

/*
 * Uses the symbol of an out-of-line copy, so that a function without a mangled name has the same
 * name whether it is inlined or called.
 */
static bool get_out_of_line_name(struct source_map *map, const struct unit *unit, Dwarf_Die *origin,
				 struct buffer *out)
{
	uint64_t copy = scopes_find_copy(unit->scopes, origin);
	const char *unqualified_name = dwarf_diename(origin);
	struct symbol symbol;

	if (!copy || !unqualified_name || !find_symbol(map, copy, &symbol))
		return false;
	demangle_symbol(symbol.name, out);
	if (is_mangled_name(out->data))
		return false;
	/* The linker may have folded the copy into another function. */
	return has_word(out->data, unqualified_name, strcspn(unqualified_name, "<"));
}

/* Returns the name of the function inlined at `call`, or "" if it is in a missing supplement. */
static const char *get_inlined_name(struct source_map *map, const struct unit *unit,
				    Dwarf_Die *call)
{
	Dwarf_Attribute attribute;
	Dwarf_Die origin;

	if (!dwarf_formref_die(dwarf_attr(call, DW_AT_abstract_origin, &attribute), &origin))
		return "";

	char **name = vector_get_or_extend(
		&map->origin_names, intern_add(&map->origins, &origin.addr, sizeof(origin.addr)));
	scoped(buffer) struct buffer text = {0};

	if (*name)
		return *name;
	if (die_get_mangled_name(&origin) || !get_out_of_line_name(map, unit, &origin, &text)) {
		text.size = 0;
		die_append_name(&origin, &text);
	}
	return *name = alloc_copy(text.data, text.size);
}

static uint64_t get_unsigned_attribute(Dwarf_Die *die, unsigned name, uint64_t default_value)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number :
										  default_value;
}

/*
 * Each function gets the call site of the next inlined call; the last gets the line of `address`.
 */
static size_t describe_calls(struct source_map *map, const struct unit *unit, uint64_t address,
			     Dwarf_Die *chain, size_t depth, struct source_location *out)
{
	struct line_position position;
	size_t last = 0;

	for (size_t i = 1; i < depth; i++) {
		const char *name = get_inlined_name(map, unit, &chain[i]);

		out[last].file = line_table_get_path(
			unit->lines,
			get_unsigned_attribute(&chain[i], DW_AT_call_file, UINT64_MAX));
		out[last].line = get_unsigned_attribute(&chain[i], DW_AT_call_line, 0);
		if (!*name)
			return last + 1;
		out[++last] = (struct source_location){.function = name, .file = ""};
	}
	if (line_table_find(unit->lines, address, &position)) {
		out[last].file = line_table_get_path(unit->lines, position.file);
		out[last].line = position.line;
	}
	return last + 1;
}

size_t source_map_find(struct source_map *map, struct source_query query,
		       struct source_location out[MAX_INLINE_DEPTH])
{
	const struct unit *unit = query.include_lines ? find_unit(map, query.address) : nullptr;
	struct symbol symbol;
	bool has_symbol = query.include_name && find_symbol(map, query.address, &symbol);
	Dwarf_Die chain[MAX_INLINE_DEPTH];
	size_t depth = unit ? scopes_find(unit->scopes, query.address, chain) : 0;

	map->outer_name.size = 0;
	if (has_symbol)
		format_function_name(map->symbols, &symbol, &map->outer_name);
	if (query.include_name && depth && (!has_symbol || is_mangled_name(map->outer_name.data))) {
		map->outer_name.size = 0;
		die_append_name(&chain[0], &map->outer_name);
	}
	out[0] = (struct source_location){.function = buffer_get_string(&map->outer_name),
					  .file = ""};

	size_t count = unit ? describe_calls(map, unit, query.address, chain, depth, out) : 1;

	return count > 1 || *out[0].function || *out[0].file ? count : 0;
}
