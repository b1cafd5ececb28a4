/* Distinguishes unspool's traces from other files by their first bytes. */
#pragma once

#include "base/error.h"
#include "base/reader.h"

/* Fails, naming the detected file type, unless `start` begins a supported trace. */
[[nodiscard]] struct error *file_type_check(struct reader start, bool is_gzip);
[[nodiscard]] struct error *file_type_check_version(uint32_t version);
