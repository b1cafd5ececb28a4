/* Converts a SECTION_LABELS payload to a label set. For the output thread. */
#pragma once

#include "base/reader.h"
#include "profile/profile.h"

/* Of two labels with the same key, which truncation can cause, the first is kept. */
label_set_id sample_labels_intern(struct profile *profile, struct reader payload);
