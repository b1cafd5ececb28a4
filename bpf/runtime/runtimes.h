// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* The language runtimes. They read kernel state only through scratch->runtime_input. */
#pragma once

#include "runtime/go.h"
#include "runtime/hotspot.h"
#include "runtime/php.h"
#include "runtime/python.h"
#include "runtime/ruby.h"
#include "runtime/v8.h"

/* Call between begin_user_state(), if that returned true, and finish_user_state(). */
static __always_inline void capture_runtime_state(const struct sampled_task *sampled)
{
	struct sample_scratch *scratch = sampled->scratch;

	scratch->uncovered_sp =
		add_go_windows(sampled, &scratch->process.go, scratch->uncovered_sp);
	capture_python_frames(sampled, &scratch->process.python);
	capture_ruby_frames(sampled, &scratch->process.ruby);
	capture_v8_frames(sampled, &scratch->process.v8);
	capture_hotspot_blobs(sampled, &scratch->process.hotspot);
	capture_php_frames(sampled, &scratch->process.php);
}
