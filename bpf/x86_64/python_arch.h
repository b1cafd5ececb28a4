// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* CPython's layouts on x86-64. The compiler of BPF does not say which machine it is for. */
#pragma once

#include "abi/python_layout.h"
