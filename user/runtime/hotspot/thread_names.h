/* The full names of Java threads, of which the kernel keeps only 15 bytes. For the drain thread. */
#pragma once

#include "runtime/hotspot/vm.h"
#include "runtime/runtime.h"

struct thread_names;

/* Borrows both arguments. */
struct thread_names *thread_names_create(struct runtime_process *process,
					 const struct hotspot_vm *vm);
void thread_names_destroy(struct thread_names *names); /* takes nullptr */
/* Requests the name of the thread of `head`, whose stack contains `sp`. False while it is pending.
 */
bool thread_names_request(struct thread_names *names, const struct sample_header *head,
			  uint64_t sp);
/* Returns nullptr, or a name that the output thread can read in the samples queued so far. */
const char *thread_names_find(const struct thread_names *names, const struct sample_header *head);
