/* A tool has nothing to clean up, so any error ends it. */
#pragma once

#include <err.h>

#include "base/error.h"

static inline void exit_on_error(const struct error *err)
{
	if (err)
		errx(1, "%s", err->message);
}
