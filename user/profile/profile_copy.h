/* Each function copies entry `id` and its dependencies to `to`, and returns the new id. */
#pragma once

#include "profile/profile.h"

stack_id profile_copy_stack(const struct profile *from, stack_id id, struct profile *to);
thread_id profile_copy_thread(const struct profile *from, thread_id id, struct profile *to);
label_set_id profile_copy_label_set(const struct profile *from, label_set_id id,
				    struct profile *to);
activities_id profile_copy_activities(const struct profile *from, activities_id id,
				      struct profile *to);
