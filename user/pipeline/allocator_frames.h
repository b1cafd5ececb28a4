/* Recognizes the allocator's frames, which are dropped so that a stack ends at the caller. */
#pragma once

#include "profile/profile.h"

bool frame_is_in_allocator(const struct profile *profile, frame_id id);
