/* Follows a thread across the functions in which Go's runtime switches stacks. */
#pragma once

#include "runtime/go/rule.h"

/* The unwind_frame callback of a struct go_unwinder. */
enum step_result go_follow_stack_switch(struct frame_unwinder *unwinder, struct frame_step *step);
