// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Names a kernel address far faster than /proc/kallsyms can be read, whatever kptr_restrict is. */
#pragma once

#include "lib/common.h"

/* "function+0xOFFSET/0xSIZE [module]", or a bare number. */
char kernel_name[KERNEL_NAME_SIZE];

const char kernel_name_format[] = "%pS";

SEC("syscall")
int name_kernel_address(struct kernel_name_request *request)
{
	__u64 address = request->address;

	bpf_snprintf(kernel_name, sizeof(kernel_name), kernel_name_format, &address,
		     sizeof(address));
	return 0;
}
