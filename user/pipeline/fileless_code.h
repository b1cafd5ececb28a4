/* Code owners for frames that belong to no mapped file. */
#pragma once

#include "abi/record.h"
#include "process/code_owner.h"
#include "symbol/kernel_names.h"

/* Borrows `namer`. */
struct code_owner *kernel_code_create(const struct kernel_namer *namer);
/*
 * The kernel may reuse the addresses of `freed` code. Returns the owner for later samples, which
 * must be retired after `old`. Samples that refer to `old` keep the freed code's name.
 */
struct code_owner *kernel_code_create_successor(struct code_owner *old,
						const struct freed_code_record *freed);
struct code_owner *kernel_code_get_successor(struct code_owner *old);
/* Code in anonymous memory that no runtime has named. */
struct code_owner *anonymous_code_create(void);
