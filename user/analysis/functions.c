#include "analysis/functions.h"

#include "analysis/names.h"
#include "base/buffer.h"
#include "profile/wait_frames.h"

struct function_key {
	uint32_t name;
	uint32_t module;
	uint32_t kind;
	uint32_t qualifier;
};

/*
 * The fields that determine a call's function. Caching by this key avoids hashing a long name once
 * per address.
 */
struct call_key {
	string_id name;
	string_id script;
	module_id module;
	uint16_t kind;
	uint16_t is_unnamed;
	const char *qualifier; /* interned */
};

void functions_release(struct functions *functions)
{
	intern_table_release(&functions->texts);
	intern_table_release(&functions->keys);
	functions_invalidate_frames(functions);
	vector_deinit(&functions->module_of_function);
	vector_deinit(&functions->role_of_function);
	vector_deinit(&functions->path);
	vector_deinit(&functions->builds_of_text);
}

void functions_invalidate_frames(struct functions *functions)
{
	function_identities_release(&functions->identities);
	vector_deinit(&functions->list_of_frame);
	vector_deinit(&functions->lists);
	intern_table_release(&functions->calls);
	vector_deinit(&functions->function_of_call);
}

static uint32_t add_text(struct functions *functions, const char *text)
{
	return intern_add(&functions->texts, text, strlen(text));
}

function_id functions_add(struct functions *functions, const struct function *function)
{
	uint32_t module = add_text(functions, function->module);
	bool in_any_module =
		functions->granularity == GRANULARITY_ACROSS_BUILDS &&
		(function->kind == FRAME_NATIVE || function->kind == FRAME_INTERPRETED);
	struct function_key key = {add_text(functions, function->name), in_any_module ? 0 : module,
				   function->kind, add_text(functions, function->qualifier)};
	function_id id = intern_add(&functions->keys, &key, sizeof(key));
	enum code_role *role = vector_get_or_extend(&functions->role_of_function, id);

	*vector_get_or_extend(&functions->module_of_function, id) = module;
	if (*role == ROLE_UNKNOWN)
		*role = code_role_classify(function->kind, function->name, function->module);
	return id;
}

struct function functions_get(const struct functions *functions, function_id id)
{
	if (!id)
		return (struct function){"", "", FRAME_MARKER, ""};

	const struct function_key *key = intern_get_key(&functions->keys, id);

	return (struct function){
		intern_get_key(&functions->texts, key->name),
		intern_get_key(&functions->texts, functions->module_of_function.items[id]),
		key->kind, intern_get_key(&functions->texts, key->qualifier)};
}

void function_append_label(struct function function, struct buffer *out)
{
	buffer_append_string(out, function.name);
	if (*function.qualifier)
		buffer_printf(out, " [%s]", function.qualifier);
}

int functions_compare(const struct functions *functions, function_id left, function_id right)
{
	struct function first = functions_get(functions, left);
	struct function second = functions_get(functions, right);

	return strcmp(first.name, second.name)		   ?:
		       strcmp(first.module, second.module) ?:
		       strcmp(first.qualifier, second.qualifier);
}

static const char *get_module_name(const struct profile *profile, module_id module)
{
	return path_get_file_name(
		profile_get_string(profile, profile_get_module(profile, module)->path));
}

/*
 * Returns the module name of `script`. __init__.py keeps its directory, since every Python package
 * has that file.
 */
static const char *get_script_name(const struct functions *functions, string_id script)
{
	const struct source_path *source = source_paths_find(&functions->identities.paths, script);
	const char *path = profile_get_string(functions->profile, script);
	const char *name = path_get_file_name(path);

	if (source && strchr(source->suffix, '/'))
		return source->suffix;
	if (strcmp(name, "__init__.py") != 0 || name == path)
		return name;

	const char *slash = memrchr(path, '/', name - 1 - path);

	return slash ? slash + 1 : path;
}

static bool was_rebuilt(struct functions *functions, const char *module)
{
	const struct profile *profile = functions->profile;

	if (!functions->builds_of_text.count)
		for (module_id id = 1; id <= intern_get_count(&profile->modules); id++)
			++*vector_get_or_extend(&functions->builds_of_text,
						add_text(functions, get_module_name(profile, id)));
	return *vector_get_or_extend(&functions->builds_of_text, add_text(functions, module)) > 1;
}

static function_id add_call(struct functions *functions, const struct call_key *call)
{
	const struct profile *profile = functions->profile;
	const char *name = profile_get_string(profile, call->name);
	bool is_compiled = call->kind == FRAME_NATIVE || call->kind == FRAME_KERNEL;
	scoped(memory) char *base_name =
		alloc_copy(name, is_compiled ? name_get_size_without_clone(name) : strlen(name));
	struct function function = {base_name, get_module_name(profile, call->module), call->kind,
				    functions->granularity == GRANULARITY_MODULE ? "" :
										   call->qualifier};

	if (call->kind == FRAME_INTERPRETED)
		function.module = get_script_name(functions, call->script);
	else if (call->kind == FRAME_JIT)
		function.module = JIT_MODULE_PATH;
	if (functions->granularity == GRANULARITY_MODULE && *function.module)
		function.name = function.module;
	/* Addresses are not comparable between builds. */
	if (functions->granularity == GRANULARITY_ACROSS_BUILDS && call->is_unnamed &&
	    was_rebuilt(functions, function.module)) {
		free(base_name);
		base_name = alloc_printf("[unnamed in %s]", function.module);
		function.name = base_name;
	}
	return functions_add(functions, &function);
}

static function_id resolve_call_function(struct functions *functions, const struct frame *frame,
					 struct call call, const char *qualifier)
{
	struct call_key key = {
		call.name, call.kind == FRAME_INTERPRETED ? call.file : 0, call.module,
		call.kind, frame->unnamed && call.name == frame->name,	   qualifier};
	function_id *function = vector_get_or_extend(
		&functions->function_of_call, intern_add(&functions->calls, &key, sizeof(key)));

	if (!*function)
		*function = add_call(functions, &key);
	return *function;
}

uint32_t functions_add_frame(struct functions *functions, frame_id frame)
{
	struct calls calls = frame_get_calls(functions->profile, frame);
	uint32_t offset = MAX(functions->lists.count, 1);

	if (!functions->identities.is_built)
		identities_build(&functions->identities, functions->profile);
	*vector_get_or_extend(&functions->lists, offset) = calls.count;
	for (size_t i = 0; i < calls.count; i++)
		vector_push(&functions->lists,
			    resolve_call_function(
				    functions, calls.frame, calls_get(&calls, i),
				    identities_get_qualifier(&functions->identities, frame, i)));
	*vector_get_or_extend(&functions->list_of_frame, frame) = offset;
	return offset;
}

struct function_list functions_resolve_stack(struct functions *functions, stack_id id)
{
	struct stack stack = profile_get_stack(functions->profile, id);
	size_t count = 0;

	for (size_t depth = 0; depth < stack.depth; depth++) {
		struct function_list list = functions_resolve_frame(functions, stack.frames[depth]);

		vector_reserve(&functions->path, count + list.count);
		for (size_t i = 0; i < list.count; i++)
			functions->path.items[count++] = list.ids[i];
	}
	return (struct function_list){functions->path.items, count};
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
	while (*prefixes && strncmp(text, *prefixes, strlen(*prefixes)) != 0)
		prefixes++;
	return *prefixes;
}

/*
 * Also checks the name, since C++ and Rust compile much of their standard library into the program.
 */
static bool is_standard_library(struct function function)
{
	static const char *const modules[] = {"libc.so",   "libc-",  "libpthread", "ld-musl-",
					      "libstdc++", "libc++", "[vdso]",	   nullptr};
	static const char *const scopes[] = {"std::", "<std::", "__gthread",
					     "__gnu_cxx::", nullptr};
	scoped(buffer) struct buffer bare = {0};

	if (starts_with_any(function.module, modules) || strcmp(function.name, "_start") == 0)
		return true;
	name_append(&bare, function.name, strlen(function.name), NAME_BARE);
	return starts_with_any(buffer_get_string(&bare), scopes);
}

/* Returns the length of the prefix of `path` that ends with the blocking call. */
static size_t get_wait_depth(const struct functions *functions, struct function_list path)
{
	size_t user_depth = path.count;

	while (user_depth &&
	       functions_get(functions, path.ids[user_depth - 1]).kind == FRAME_KERNEL)
		user_depth--;
	if (!user_depth) {
		size_t length = path.count;

		while (length > 1 &&
		       strstr(functions_get(functions, path.ids[length - 1]).name, "schedule"))
			length--;
		return length;
	}

	size_t application_depth = user_depth;

	for (size_t i = user_depth - MIN(user_depth, WAIT_FRAME_SEARCH_DEPTH); i < user_depth; i++)
		if (wait_frames_is_primitive(functions_get(functions, path.ids[i]).name))
			return i + 1;
	while (application_depth &&
	       is_standard_library(functions_get(functions, path.ids[application_depth - 1])))
		application_depth--;
	return application_depth ? MIN(application_depth + 1, user_depth) : user_depth;
}

/*
 * Returns the innermost function of `callers` that is not `callee` or a runtime internal. Without a
 * language frame, as in a garbage collector's thread, the internals are the program and count.
 */
static function_id find_caller(const struct functions *functions, struct function_list callers,
			       function_id callee)
{
	const enum code_role *roles = functions->role_of_function.items;
	function_id direct_caller = 0, visible_caller = 0;

	for (size_t i = callers.count; i--;) {
		function_id id = callers.ids[i];

		if (id == callee)
			continue;
		direct_caller = direct_caller ?: id;
		if (!visible_caller && roles[id] != ROLE_RUNTIME_INTERNAL)
			visible_caller = id;
		if (visible_caller == direct_caller || roles[id] == ROLE_LANGUAGE)
			return visible_caller;
	}
	if (!callee || roles[callee] != ROLE_LANGUAGE)
		return direct_caller;
	/* The C library only started the thread of an outermost language frame. */
	return roles[visible_caller] == ROLE_C_LIBRARY ? 0 : visible_caller;
}

static bool is_managed_code(struct function function)
{
	return function.kind == FRAME_INTERPRETED || function.kind == FRAME_JIT;
}

size_t functions_get_application_depth(const struct functions *functions, struct function_list path)
{
	size_t native_depth = 0;

	for (size_t depth = path.count; depth; depth--) {
		struct function function = functions_get(functions, path.ids[depth - 1]);

		if (is_managed_code(function))
			return depth;
		if (!native_depth && function.kind != FRAME_KERNEL &&
		    !is_standard_library(function))
			native_depth = depth;
	}
	return native_depth ?: path.count;
}

struct site functions_find_site(const struct functions *functions, struct function_list path,
				bool is_wait)
{
	size_t length = is_wait ? get_wait_depth(functions, path) : path.count;
	struct site site = {.function = length ? path.ids[length - 1] : 0};

	while (length && path.ids[length - 1] == site.function)
		length--;
	site.caller =
		find_caller(functions, (struct function_list){path.ids, length}, site.function);
	for (; is_wait && length; length--)
		if (is_managed_code(functions_get(functions, path.ids[length - 1])))
			return (struct site){site.function, path.ids[length - 1]};
	return site;
}
