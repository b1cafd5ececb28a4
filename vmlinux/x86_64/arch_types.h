/* The kernel types that differ on x86-64. Included by kernel_types.h. */
#pragma once

struct thread_struct {
	unsigned long fsbase;
};
