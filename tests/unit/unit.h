/* cmocka, with the headers that it needs first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

static inline void assert_no_error(const struct error *err)
{
	if (err)
		fail_msg("%s", err->message);
}

/* Consumes err. */
static inline void assert_error(struct error *err, int code)
{
	assert_int_equal(err ? err->code : 0, code);
	error_destroy(err);
}
