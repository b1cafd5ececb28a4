/* The default format, for formats that add to it. */
#pragma once

#include "format/format.h"

extern const struct format perfetto_format;
