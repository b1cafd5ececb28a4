// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* CPython's layouts on arm64. The compiler of BPF does not say which machine it is for. */
#pragma once

#define BPF_FOR_ARM64
#include "abi/python_layout.h"
