#include "pipeline/phases.h"

/* What a frame implies about the phase, independent of its position in the stack. */
enum role { ROLE_UNKNOWN, ROLE_NONE, ROLE_STARTUP, ROLE_CALLS_MAIN, ROLE_SHUTDOWN, ROLE_LOADER };

static bool is_in_list(const char *name, const char *const *names)
{
	while (*names && (name[0] != (*names)[0] || strcmp(name, *names) != 0))
		names++;
	return *names;
}

#define IS_ONE_OF(name, ...) is_in_list(name, (const char *const[]){__VA_ARGS__, nullptr})

static bool is_in_file(const struct profile *profile, const struct frame *frame, const char *prefix)
{
	const char *path =
		profile_get_string(profile, profile_get_module(profile, frame->module)->path);

	return strncmp(basename(path), prefix, strlen(prefix)) == 0;
}

static enum role find_role(const struct profile *profile, const struct frame *frame)
{
	const char *name = profile_get_string(profile, frame->name);

	if (frame->kind == FRAME_KERNEL && strcmp(name, "do_group_exit") == 0)
		return ROLE_SHUTDOWN;
	if (frame->kind != FRAME_NATIVE)
		return ROLE_NONE;
	if (IS_ONE_OF(name, "exit", "_exit", "_Exit", "quick_exit", "__run_exit_handlers",
		      "os.Exit"))
		return ROLE_SHUTDOWN;
	if (IS_ONE_OF(name, "__libc_csu_init", "__libc_start_init", "libc_start_init", "_dlstart",
		      "_dlstart_c", "__dls3", "runtime.doInit", "runtime.schedinit"))
		return ROLE_STARTUP;
	/* From glibc 2.34 this calls constructors itself, and main only through a helper. */
	if (IS_ONE_OF(name, "__libc_start_main", "__libc_start_main_impl") &&
	    !is_in_file(profile, frame, "libc-2.") && !is_in_file(profile, frame, "ld-musl"))
		return ROLE_CALLS_MAIN;
	if (is_in_file(profile, frame, "ld-linux") || is_in_file(profile, frame, "ld-2."))
		return ROLE_LOADER;
	return ROLE_NONE;
}

static bool leads_to_main(const struct profile *profile, frame_id caller, frame_id callee)
{
	const struct frame *frame = profile_get_frame(profile, callee);

	if (frame->unnamed)
		return frame->module == profile_get_frame(profile, caller)->module;
	return IS_ONE_OF(profile_get_string(profile, frame->name), "main", "__libc_start_call_main",
			 "libc_start_main_stage2");
}

enum phase phase_infer_from_stack(struct phase_cache *cache, const struct profile *profile,
				  stack_id id, enum stack_status status)
{
	struct stack stack = profile_get_stack(profile, id);
	enum phase phase = status == STACK_COMPLETE ? PHASE_RUNNING : PHASE_UNKNOWN;

	vector_get_or_extend(&cache->roles_by_frame, intern_get_count(&profile->frames));
	for (size_t i = 0; i < stack.depth; i++) {
		uint8_t *role = &cache->roles_by_frame.items[stack.frames[i]];

		if (*role == ROLE_NONE)
			continue;
		if (*role == ROLE_UNKNOWN)
			*role = find_role(profile, profile_get_frame(profile, stack.frames[i]));
		if (*role == ROLE_SHUTDOWN)
			return PHASE_SHUTDOWN;
		if (*role == ROLE_STARTUP || (*role == ROLE_LOADER && i == 0) ||
		    (*role == ROLE_CALLS_MAIN &&
		     (i + 1 == stack.depth ||
		      !leads_to_main(profile, stack.frames[i], stack.frames[i + 1]))))
			phase = PHASE_STARTUP;
	}
	return phase;
}

void phase_cache_deinit(struct phase_cache *cache)
{
	vector_deinit(&cache->roles_by_frame);
}
