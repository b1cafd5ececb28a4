/* The --frames option of `report`, `diff`, `convert` and `top`. */
#pragma once

#include <argp.h>

#include "analysis/frame_filter.h"

/* A child parser. Its input is an enum frame_set. */
extern const struct argp frames_option_argp;
