/* The options that `record`, `top` and `daemon` share: what to record, and how. */
#pragma once

#include <argp.h>

#include "session/recorder.h"

struct recording_settings {
	struct recorder_options recorder;
	struct launch_options command; /* its arguments are nullptr if none was given */
	bool frequency_was_given;
	VECTOR(const char *) debug_directories;
	VECTOR(struct label) labels;
};

/* A child parser, whose input is a struct recording_settings. It also parses the command. */
extern const struct argp recording_argp;

/* Returns the defaults of `record`. */
struct recording_settings recording_settings_get_defaults(void);
void recording_settings_release(struct recording_settings *settings);
