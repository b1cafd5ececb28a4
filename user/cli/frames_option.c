#include "cli/frames_option.h"

#include "cli/command.h"

enum { OPTION_FRAMES = 2048 };

[[nodiscard]] static struct error *parse_frame_set(const char *name, enum frame_set *out)
{
	static const char *const names[FRAME_SET_COUNT] = {
		[FRAMES_ALL] = "all", [FRAMES_USER] = "user", [FRAMES_LANGUAGE] = "language"};

	for (*out = 0; *out < FRAME_SET_COUNT; ++*out)
		if (strcasecmp(name, names[*out]) == 0)
			return nullptr;
	return error_create(EINVAL, "expected all, user or language, got '%s'", name);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
	if (key != OPTION_FRAMES)
		return ARGP_ERR_UNKNOWN;
	command_check_option("--frames", parse_frame_set(argument, state->input));
	return 0;
}

static const struct argp_option options[] = {
	{.doc = "Which frames are shown:", .group = 9},
	{"frames", OPTION_FRAMES, "SET", 0,
	 "all (default), user (no kernel frames) or language (also no internals of a Python, "
	 "Ruby, PHP, Java or Node runtime)"},
	{},
};

const struct argp frames_option_argp = {options, parse_option};
