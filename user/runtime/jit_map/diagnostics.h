/* Adds summary diagnostics for a process whose generated code is missing names or callers. */
#pragma once

#include "runtime/jit_map/scan_job.h"
#include "runtime/runtime.h"

void jit_report_diagnostics(struct runtime_host *host, const struct jit_scan_job *scan,
			    bool is_node);
