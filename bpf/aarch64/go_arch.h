// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Where Go keeps a thread's state on arm64. */
#pragma once

enum {
	GO_DEFAULT_TLS_OFFSET = 16,
	GO_TLS_STEP = 8,
	GO_G_REGISTER = 28,
	GO_VDSO_SP_REGISTER = 20,
	GO_FP_REGISTER = 29,
};
