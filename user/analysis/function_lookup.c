#include "analysis/function_lookup.h"

#include <ctype.h>
#include <fnmatch.h>

#include "analysis/names.h"

enum { MAX_CANDIDATES = 6, MAX_CANDIDATE_SIZE = 100, MAX_TYPO_LENGTH = 64 };

/*
 * Ordered from worst to best. MATCH_PATTERN and better select a function; the others are only
 * suggestions.
 */
enum match_quality {
	MATCH_NONE,
	MATCH_TYPO,
	MATCH_SUBSTRING,
	MATCH_PATTERN,
	MATCH_SUFFIX,
	MATCH_EXACT
};

struct candidate {
	function_id function;
	const char *name;
	enum match_quality quality;
	uint32_t frames; /* ranks candidates: hot functions have more sampled addresses */
};

typedef VECTOR(struct candidate) candidate_list;

/*
 * Sets `out` to `name` at `detail` without spaces, so that queries need not reproduce the
 * demangler's spacing.
 */
static const char *normalize_name(struct buffer *out, const char *name, enum name_detail detail)
{
	size_t size = 0;

	out->size = 0;
	name_append(out, name, strlen(name), detail);
	for (size_t i = 0; i < out->size; i++)
		if (out->data[i] != ' ')
			out->data[size++] = out->data[i];
	out->size = size;
	return buffer_get_string(out);
}

static const char *skip_scopes(const char *name)
{
	const char *start = name + strlen(name);

	while (start > name && start[-1] != ':' && start[-1] != '.')
		start--;
	return start;
}

/* Returns whether the Levenshtein distance between `query` and `name` is small. */
static bool is_typo(const char *query, const char *name)
{
	size_t length = strlen(query);
	size_t max_distance = 1 + length / 5;
	size_t row[MAX_TYPO_LENGTH + 1];

	if (length > MAX_TYPO_LENGTH || strlen(name) > length + max_distance)
		return false;
	for (size_t i = 0; i <= length; i++)
		row[i] = i;
	for (; *name; name++) {
		size_t diagonal = row[0]++;

		for (size_t i = 1; i <= length; i++) {
			size_t replaced = diagonal + (tolower((unsigned char)query[i - 1]) !=
						      tolower((unsigned char)*name));

			diagonal = row[i];
			row[i] = MIN(replaced, MIN(row[i], row[i - 1]) + 1);
		}
	}
	return row[length] <= max_distance;
}

static enum match_quality match_suffix(const char *query, const char *name)
{
	size_t length = strlen(name);
	const char *suffix = name + length - MIN(length, strlen(query));

	if (strcmp(suffix, query) != 0)
		return MATCH_NONE;
	if (suffix == name)
		return MATCH_EXACT;
	return strchr(":./", suffix[-1]) ? MATCH_SUFFIX : MATCH_NONE;
}

/* Outer scopes may be omitted, so pattern may match from the start of any scope of name. */
static bool matches_pattern(const char *pattern, const char *name)
{
	scoped(memory) char *scoped_pattern = alloc_printf("*[:./]%s", pattern);

	return fnmatch(pattern, name, 0) == 0 || fnmatch(scoped_pattern, name, 0) == 0;
}

static enum match_quality match_name(const char *query, const char *name, struct buffer *scratch)
{
	enum match_quality best = match_suffix(query, normalize_name(scratch, name, NAME_FULL));
	enum match_quality with_templates =
		match_suffix(query, normalize_name(scratch, name, NAME_TEMPLATES));
	bool is_pattern = strchr(query, '*');
	bool has_match = is_pattern && strchr(query, '<') && matches_pattern(query, scratch->data);
	const char *bare = normalize_name(scratch, name, NAME_BARE);

	best = MAX(best, MAX(with_templates, match_suffix(query, bare)));
	has_match |= is_pattern && matches_pattern(query, bare);
	name_strip_decorations(scratch->data);
	best = MAX(best, match_suffix(query, bare));
	if (best != MATCH_NONE)
		return best;
	if (has_match || (is_pattern && matches_pattern(query, bare)))
		return MATCH_PATTERN;
	if (strcasestr(bare, query))
		return MATCH_SUBSTRING;
	return is_typo(skip_scopes(query), skip_scopes(bare)) ? MATCH_TYPO : MATCH_NONE;
}

/* Folded functions are named "a [or b or c]", and `query` may match any alternative. */
static enum match_quality match_alternatives(const char *query, const char *name,
					     struct buffer *scratch)
{
	enum match_quality best = match_name(query, name, scratch);
	const char *list = strstr(name, " [or ");

	if (!list || !list[strlen(" [or ")])
		return best;

	scoped(memory) char *copy = alloc_copy(name, strlen(name) - strlen("]"));

	copy[list - name] = '\0';
	best = MAX(best, match_name(query, copy, scratch));
	for (char *start = copy + (list - name) + strlen(" [or "), *end; start;
	     start = end ? end + strlen(" or ") : nullptr) {
		if ((end = strstr(start, " or ")))
			*end = '\0';
		best = MAX(best, match_name(query, start, scratch));
	}
	return best;
}

static enum match_quality match_function(const char *query, struct function function,
					 struct buffer *scratch)
{
	scoped(buffer) struct buffer label = {0};

	if (!*function.qualifier || !strchr(query, '['))
		return match_alternatives(query, function.name, scratch);
	function_append_label(function, &label);
	return match_name(query, buffer_get_string(&label), scratch);
}

static int compare_candidates(const void *left_item, const void *right_item)
{
	const struct candidate *left = left_item;
	const struct candidate *right = right_item;

	return COMPARE(right->frames, left->frames) ?: strcmp(left->name, right->name);
}

/* Fills `candidates` with the functions of the best match quality, most likely first. */
static void find_candidates(struct functions *functions, const char *query,
			    candidate_list *candidates)
{
	scoped(buffer) struct buffer normalized_query = {0};
	scoped(buffer) struct buffer scratch = {0};
	enum match_quality best = MATCH_TYPO;
	size_t count = 0;

	normalize_name(&normalized_query, query, NAME_FULL);
	for (frame_id frame = 1; frame <= intern_get_count(&functions->profile->frames); frame++) {
		struct function_list list = functions_resolve_frame(functions, frame);

		for (size_t i = 0; i < list.count; i++) {
			struct candidate *candidate = vector_get_or_extend(candidates, list.ids[i]);

			if (candidate->frames++)
				continue;
			candidate->function = list.ids[i];
			candidate->name = functions_get(functions, list.ids[i]).name;
			candidate->quality =
				match_function(normalized_query.data,
					       functions_get(functions, list.ids[i]), &scratch);
			best = MAX(best, candidate->quality);
		}
	}
	vector_for_each(candidate, candidates)
		if (candidate->quality == best)
			candidates->items[count++] = *candidate;
	candidates->count = count;
	vector_sort(candidates, compare_candidates);
}

/* Appends at most the last MAX_CANDIDATE_SIZE bytes of `name`, from a UTF-8 character boundary. */
static void append_candidate(struct buffer *out, const char *name)
{
	size_t size = strlen(name);

	if (size > MAX_CANDIDATE_SIZE) {
		buffer_append_string(out, "..");
		name += size - MAX_CANDIDATE_SIZE;
		while ((*name & 0xc0) == 0x80)
			name++;
	}
	buffer_append_string(out, name);
}

/* Appends up to MAX_CANDIDATES bare names to `out`. Returns the number of distinct names. */
static size_t list_names(const candidate_list *candidates, struct buffer *out)
{
	scoped(intern_table) struct intern_table names = {0};
	scoped(buffer) struct buffer name = {0};

	vector_for_each(candidate, candidates) {
		uint32_t previous_count = intern_get_count(&names);

		name.size = 0;
		name_append(&name, candidate->name, strlen(candidate->name), NAME_BARE);
		name_strip_decorations(buffer_get_string(&name));
		name.size = strlen(name.data);
		if (intern_add(&names, name.data, name.size) <= previous_count ||
		    previous_count >= MAX_CANDIDATES)
			continue;
		buffer_append_string(out, previous_count ? ", " : "");
		append_candidate(out, buffer_get_string(&name));
	}
	if (intern_get_count(&names) > MAX_CANDIDATES)
		buffer_printf(out, " or %u more", intern_get_count(&names) - MAX_CANDIDATES);
	return intern_get_count(&names);
}

struct error *functions_find_matches(struct functions *functions, const char *query,
				     struct matches *matches)
{
	scoped(vector) candidate_list candidates = {0};
	scoped(buffer) struct buffer names = {0};

	find_candidates(functions, query, &candidates);
	if (!candidates.count)
		return error_create(ENOENT, "no sampled function is called '%s'", query);

	size_t distinct_count = list_names(&candidates, &names);
	const char *listed = buffer_get_string(&names);
	enum match_quality quality = candidates.items[0].quality;

	if (quality < MATCH_PATTERN)
		return error_create(ENOENT, "no sampled function is called '%s'; did you mean %s?",
				    query, listed);
	if (quality == MATCH_SUFFIX && distinct_count > 1)
		return error_create(EINVAL, "'%s' could be %s; name one, or all with '*%s%s'",
				    query, listed, strstr(listed, "::") ? "::" : "", query);
	vector_for_each(candidate, &candidates) {
		*vector_get_or_extend(&matches->of_function, candidate->function) = true;
		matches->last = candidate->function;
		matches->count++;
	}
	return nullptr;
}
