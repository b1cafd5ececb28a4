/* Classifies a wait by the thread's scheduler state and system call. */
#pragma once

#include "abi/record.h"
#include "profile/event.h"

/* Returns WAIT_NONE for an on-CPU sample. `registers` may be nullptr. */
enum wait_kind wait_kind_classify(const struct sample_header *head, const __u64 *registers);
/* Returns 0 unless the thread of `record` is in the futex system call. */
uint64_t wait_get_futex_address(const struct sample_record *record);
