/*
 * Most of a unit is types and unsampled functions. So the first pass reads only functions at
 * namespace scope, and a function's children are read at the first lookup in it. Functions nested
 * in types or other functions are indexed only after a lookup fails.
 */
#include "symbol/dwarf/scopes.h"

#include <dwarf.h>

enum { MAX_NESTING = 1024 };

/* An inlined call. Its nested calls follow it in the list. */
struct inlined_call {
	Dwarf_Die die;
	uint32_t first_range;
	uint32_t range_count;
	uint32_t end; /* the index after the last call inside it */
};

struct function {
	Dwarf_Die die;
	bool is_read;
	uint32_t first_call;
	uint32_t end_call;
};

struct scopes {
	Dwarf_Die unit;
	const struct split_tables *split;
	uint64_t code_start;
	bool includes_nested_functions;
	VECTOR(struct function) functions;
	range_list function_ranges;
	range_list copies; /* maps an abstract origin's DIE pointer to a code address */
	VECTOR(struct inlined_call) calls;
	range_list call_ranges;
};

/* Reads `die`. Returns the result of visit_children() if it was called, else nullptr. */
typedef void *visitor(struct scopes *scopes, Dwarf_Die *die, int depth);

/*
 * Returns the start of the DIE after `parent`, or nullptr if unknown. Without DW_AT_sibling, libdw
 * would find it by reading all the children again, at every level.
 */
static void *visit_children(struct scopes *scopes, Dwarf_Die *parent, int depth, visitor *visit)
{
	Dwarf_Die die;

	if (depth > MAX_NESTING || dwarf_child(parent, &die) != 0)
		return nullptr;
	for (;;) {
		Dwarf_Die next = {.addr = visit(scopes, &die, depth + 1), .cu = die.cu};

		if (!next.addr && dwarf_siblingof(&die, &next) < 0)
			return nullptr;
		if (!next.addr)
			return nullptr;
		/* A zero byte ends the list. */
		if (!*(const char *)next.addr)
			return (char *)next.addr + 1;
		die = next;
	}
}

void scopes_add_ranges(Dwarf_Die *die, uint64_t code_start, uint64_t value, range_list *out)
{
	Dwarf_Addr base;
	Dwarf_Addr start;
	Dwarf_Addr end;

	for (ptrdiff_t offset = 0; (offset = dwarf_ranges(die, offset, &base, &start, &end)) > 0;)
		if (start >= code_start && start < end)
			vector_push(out, (struct range){start, end, value});
}

static void append_ranges(const struct scopes *scopes, Dwarf_Die *die, uint64_t value,
			  range_list *out)
{
	if (scopes->split)
		split_ranges_append(scopes->split, die, scopes->code_start, value, out);
	else
		scopes_add_ranges(die, scopes->code_start, value, out);
}

static void add_function(struct scopes *scopes, Dwarf_Die *die)
{
	range_list *ranges = &scopes->function_ranges;
	size_t first = ranges->count;
	Dwarf_Attribute attribute;
	Dwarf_Die origin;

	if (!dwarf_hasattr(die, DW_AT_low_pc) && !dwarf_hasattr(die, DW_AT_ranges))
		return;
	append_ranges(scopes, die, scopes->functions.count, ranges);
	if (ranges->count == first)
		return;
	vector_push(&scopes->functions, (struct function){.die = *die});
	if (dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &attribute), &origin))
		vector_push(&scopes->copies,
			    (struct range){(uintptr_t)origin.addr, (uintptr_t)origin.addr + 1,
					   ranges->items[first].start});
}

static void *find_functions(struct scopes *scopes, Dwarf_Die *die, int depth)
{
	int tag = dwarf_tag(die);

	if (tag == DW_TAG_subprogram)
		add_function(scopes, die);
	if (scopes->includes_nested_functions || tag == DW_TAG_namespace || tag == DW_TAG_module)
		return visit_children(scopes, die, depth, find_functions);
	return nullptr;
}

static void index_functions(struct scopes *scopes)
{
	scopes->functions.count = scopes->function_ranges.count = scopes->copies.count = 0;
	scopes->calls.count = scopes->call_ranges.count = 0;
	visit_children(scopes, &scopes->unit, 0, find_functions);
	ranges_sort(&scopes->function_ranges);
	ranges_sort(&scopes->copies);
}

static void *find_calls(struct scopes *scopes, Dwarf_Die *die, int depth)
{
	int tag = dwarf_tag(die);
	size_t index = scopes->calls.count;
	struct inlined_call call = {.die = *die, .first_range = scopes->call_ranges.count};

	if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block)
		return visit_children(scopes, die, depth, find_calls);
	if (tag != DW_TAG_inlined_subroutine)
		return nullptr;
	append_ranges(scopes, die, 0, &scopes->call_ranges);
	call.range_count = scopes->call_ranges.count - call.first_range;
	vector_push(&scopes->calls, call);

	void *next_sibling = visit_children(scopes, die, depth, find_calls);

	scopes->calls.items[index].end = scopes->calls.count;
	return next_sibling;
}

struct scopes *scopes_create(const Dwarf_Die *unit, const struct split_tables *split,
			     uint64_t code_start)
{
	struct scopes *scopes = NEW(struct scopes);

	scopes->unit = *unit;
	scopes->split = split;
	scopes->code_start = code_start;
	if (unit->addr)
		index_functions(scopes);
	return scopes;
}

void scopes_destroy(struct scopes *scopes)
{
	if (!scopes)
		return;
	free(scopes->functions.items);
	free(scopes->function_ranges.items);
	free(scopes->copies.items);
	free(scopes->calls.items);
	free(scopes->call_ranges.items);
	free(scopes);
}

static struct function *find_function(struct scopes *scopes, uint64_t address)
{
	const struct range *range = ranges_find(&scopes->function_ranges, address);

	if (!range && !scopes->includes_nested_functions && scopes->unit.addr) {
		scopes->includes_nested_functions = true;
		index_functions(scopes);
		range = ranges_find(&scopes->function_ranges, address);
	}
	if (!range)
		return nullptr;

	struct function *function = &scopes->functions.items[range->value];

	if (!function->is_read) {
		function->is_read = true;
		function->first_call = scopes->calls.count;
		visit_children(scopes, &function->die, 0, find_calls);
		function->end_call = scopes->calls.count;
	}
	return function;
}

static bool contains_address(const struct scopes *scopes, const struct inlined_call *call,
			     uint64_t address)
{
	for (uint32_t i = 0; i < call->range_count; i++) {
		const struct range *range = &scopes->call_ranges.items[call->first_range + i];

		if (range->start <= address && address < range->end)
			return true;
	}
	return false;
}

size_t scopes_find(struct scopes *scopes, uint64_t address, Dwarf_Die out[MAX_INLINE_DEPTH])
{
	const struct function *function = find_function(scopes, address);
	size_t count = 0;

	if (!function)
		return 0;
	out[count++] = function->die;
	for (uint32_t index = function->first_call, end = function->end_call;
	     index < end && count < MAX_INLINE_DEPTH;) {
		const struct inlined_call *call = &scopes->calls.items[index];

		if (contains_address(scopes, call, address)) {
			out[count++] = call->die;
			end = call->end;
			index++;
		} else {
			index = call->end;
		}
	}
	return count;
}

uint64_t scopes_find_copy(const struct scopes *scopes, const Dwarf_Die *origin)
{
	const struct range *copy = ranges_find(&scopes->copies, (uintptr_t)origin->addr);

	return copy ? copy->value : 0;
}
