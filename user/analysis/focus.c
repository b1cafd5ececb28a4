#include "analysis/focus.h"

#include "base/log.h"

struct error *focus_resolve(struct focus *focus, const string_list *included,
			    const string_list *ignored)
{
	vector_for_each(name, included) {
		struct error *err =
			functions_find_matches(&focus->functions, *name, &focus->included);

		if (err)
			return error_wrap(err, "--focus");
	}
	vector_for_each(name, ignored) {
		struct error *err =
			functions_find_matches(&focus->functions, *name, &focus->ignored);

		if (err && err->code != ENOENT)
			return error_wrap(err, "--ignore");
		if (err)
			log_message("--ignore: %s", err->message);
		error_destroy(err);
	}
	return nullptr;
}

static enum filter_result evaluate_stack(struct focus *focus, stack_id stack)
{
	struct function_list path = functions_resolve_stack(&focus->functions, stack);
	bool is_included = !focus->included.count;

	for (size_t i = 0; i < path.count; i++) {
		if (matches_include(&focus->ignored, path.ids[i]))
			return FILTER_EXCLUDE;
		is_included |= matches_include(&focus->included, path.ids[i]);
	}
	return is_included ? FILTER_INCLUDE : FILTER_EXCLUDE;
}

bool focus_matches_stack(struct focus *focus, stack_id stack)
{
	uint8_t *result = vector_get_or_extend(&focus->stack_results, stack);

	if (*result == FILTER_UNKNOWN)
		*result = evaluate_stack(focus, stack);
	return *result == FILTER_INCLUDE;
}

void focus_deinit(struct focus *focus)
{
	functions_release(&focus->functions);
	matches_release(&focus->included);
	matches_release(&focus->ignored);
	vector_deinit(&focus->stack_results);
}
