/* Distinguishes causes of truncation that look the same to the unwinder but differ in remedy. */
#pragma once

#include "process/address_space.h"
#include "unwind/unwinder.h"

/* Returns `result->status` or a more specific status. `max_stack_size` limits each stack window. */
enum stack_status truncation_cause_classify(const struct sample_record *record,
					    const struct unwind_result *result,
					    const struct address_space *space,
					    uint32_t max_stack_size);
