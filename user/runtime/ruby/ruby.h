#pragma once

#include "runtime/runtime.h"

extern const struct runtime ruby_runtime;
