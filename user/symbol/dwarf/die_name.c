#include "symbol/dwarf/die_name.h"

#include <dwarf.h>

#include "symbol/demangle.h"

enum { MAX_SCOPES = 32, MAX_REFERENCES = 8 };

const char *die_get_mangled_name(Dwarf_Die *function)
{
	Dwarf_Attribute attribute;
	const char *name =
		dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));

	if (!name)
		name = dwarf_formstring(
			dwarf_attr_integrate(function, DW_AT_MIPS_linkage_name, &attribute));
	/* In C, the linkage name is an assembler label, such as __GI_memcpy. */
	return name && name[0] == '_' && (name[1] == 'Z' || name[1] == 'R') ? name : nullptr;
}

/* Only the declaration is a child of the function's namespace or class. */
static Dwarf_Die find_declaration(Dwarf_Die die)
{
	Dwarf_Attribute attribute;

	for (int i = 0; i < MAX_REFERENCES; i++)
		if ((!dwarf_attr(&die, DW_AT_abstract_origin, &attribute) &&
		     !dwarf_attr(&die, DW_AT_specification, &attribute)) ||
		    !dwarf_formref_die(&attribute, &die))
			break;
	return die;
}

/* DIEs have no parent link, but a child's offset is between its parent and the next sibling. */
static size_t find_ancestors(Dwarf_Die *die, Dwarf_Die out[MAX_SCOPES])
{
	Dwarf_Die current;
	size_t count = 0;

	if (!dwarf_diecu(die, &current, nullptr, nullptr) ||
	    dwarf_srclang(&current) == DW_LANG_C11 || dwarf_srclang(&current) == DW_LANG_C99 ||
	    dwarf_srclang(&current) == DW_LANG_Go)
		return 0;
	while (count < MAX_SCOPES && dwarf_child(&current, &current) == 0) {
		for (Dwarf_Die next;
		     dwarf_siblingof(&current, &next) == 0 && next.addr <= die->addr;)
			current = next;
		if (current.addr == die->addr)
			return count;
		out[count++] = current;
	}
	return 0;
}

static void append_name(Dwarf_Die *function, int depth, struct buffer *out);

static void append_scopes(Dwarf_Die *function, const char *name, int depth, struct buffer *out)
{
	Dwarf_Die declaration = find_declaration(*function);
	Dwarf_Die ancestors[MAX_SCOPES];
	size_t count = find_ancestors(&declaration, ancestors);
	size_t first = count;

	while (first && dwarf_tag(&ancestors[first - 1]) != DW_TAG_subprogram)
		first--;
	/* A function nested in another with no class between them is GNU C, and has no prefix. */
	if (first && first < count && depth < MAX_REFERENCES) {
		append_name(&ancestors[first - 1], depth + 1, out);
		buffer_append_string(out, "::");
	}
	for (size_t i = first; i < count; i++) {
		const char *scope = dwarf_diename(&ancestors[i]);
		int tag = dwarf_tag(&ancestors[i]);

		if (tag == DW_TAG_lexical_block)
			continue;
		if (!scope && tag == DW_TAG_namespace)
			scope = "(anonymous namespace)";
		else if (!scope)
			scope = strstr(name, "operator()") ? "{lambda}" : "{unnamed type}";
		buffer_printf(out, "%s::", scope);
	}
}

static void append_name(Dwarf_Die *function, int depth, struct buffer *out)
{
	const char *mangled = die_get_mangled_name(function);
	const char *name = dwarf_diename(function);
	scoped(buffer) struct buffer demangled = {0};

	if (mangled)
		demangle_symbol(mangled, &demangled);
	if (mangled && (!name || !is_mangled_name(demangled.data))) {
		buffer_append(out, demangled.data, demangled.size);
	} else if (name) {
		append_scopes(function, name, depth, out);
		buffer_append_string(out, name);
	}
}

void die_append_name(Dwarf_Die *function, struct buffer *out)
{
	append_name(function, 0, out);
}
