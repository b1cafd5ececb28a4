// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Where Go keeps a thread's state on x86-64. */
#pragma once

enum {
	GO_DEFAULT_TLS_OFFSET = -8,
	GO_TLS_STEP = -8,
	GO_G_REGISTER = 0, /* r14 is not needed: g is always in thread-local storage too */
	GO_VDSO_SP_REGISTER = 12,
	GO_FP_REGISTER = 6,
};
