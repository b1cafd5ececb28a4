#include "analysis/line_costs.h"

#include "analysis/sums.h"

struct source_location {
	string_id file;
	uint32_t line;
};

struct line_collector {
	struct functions *functions;
	const struct matches *matches;
	struct intern_table locations;
	struct line_costs *costs; /* until sorted, a line's index is its location id - 1 */
	struct sums calls;
};

static void line_collector_release(struct line_collector *collector)
{
	intern_table_release(&collector->locations);
	sums_release(&collector->calls);
}

/* Returns the id of the source location of call `index` in `frame`. */
static uint32_t add_location(struct line_collector *collector, frame_id frame, size_t index)
{
	const struct profile *profile = collector->functions->profile;
	struct calls calls = frame_get_calls(profile, frame);
	struct call call = calls_get(&calls, index);
	struct source_location location = {call.file, call.line};
	uint32_t id = intern_add(&collector->locations, &location, sizeof(location));
	struct line_cost *line = vector_get_or_extend(&collector->costs->lines, id - 1);

	line->file = profile_get_string(profile, call.file);
	line->number = call.line;
	collector->costs->has_numbers |= call.line != 0;
	return id;
}

/* The callee is 0 if the stack ends on this line. */
static void add_line_weight(struct line_collector *collector, uint32_t location, function_id callee,
			    stack_id stack, double weight)
{
	struct line_cost *line = &collector->costs->lines.items[location - 1];
	uint32_t call[] = {location, callee};

	line->self += callee ? 0 : weight;
	if (line->last_stack == stack)
		return;
	line->last_stack = stack;
	line->total += weight;
	if (!callee)
		return;

	double in_callee = sums_add(&collector->calls, call, sizeof(call), weight);

	if (in_callee > line->in_main_callee) {
		line->in_main_callee = in_callee;
		line->main_callee = callee;
	}
}

static void add_stack(struct line_collector *collector, stack_id id, double weight)
{
	struct stack stack = profile_get_stack(collector->functions->profile, id);
	uint32_t location = 0; /* of the call before this one, if that matched */

	for (size_t depth = 0; depth < stack.depth; depth++) {
		struct function_list list =
			functions_resolve_frame(collector->functions, stack.frames[depth]);

		for (size_t i = 0; i < list.count; i++) {
			if (location)
				add_line_weight(collector, location, list.ids[i], id, weight);
			location = matches_include(collector->matches, list.ids[i]) ?
					   add_location(collector, stack.frames[depth], i) :
					   0;
		}
	}
	if (location)
		add_line_weight(collector, location, 0, id, weight);
}

static int compare_by_location(const void *left_item, const void *right_item)
{
	const struct line_cost *left = left_item;
	const struct line_cost *right = right_item;

	return strcmp(left->file, right->file) ?: COMPARE(left->number, right->number);
}

static int compare_by_total(const void *left, const void *right)
{
	return COMPARE(((const struct line_cost *)right)->total, ((const struct line_cost *)left)->total) ?:
		       compare_by_location(left, right);
}

void line_costs_compute(struct functions *functions, const struct weights *weights,
			const struct matches *matches, struct line_costs *out)
{
	scoped(line_collector) struct line_collector collector = {
		.functions = functions, .matches = matches, .costs = out};

	for (stack_id stack = 0; (stack = weights_find_next_stack(weights, stack));)
		add_stack(&collector, stack, weights_get_stack_weight(weights, stack));
}

void line_costs_keep_heaviest(struct line_costs *costs, size_t max_lines)
{
	vector_sort(&costs->lines, compare_by_total);
	for (size_t i = max_lines; i < costs->lines.count; i++) {
		costs->omitted_count++;
		costs->omitted_total += costs->lines.items[i].total;
	}
	costs->lines.count -= costs->omitted_count;
	vector_sort(&costs->lines, compare_by_location);
}
