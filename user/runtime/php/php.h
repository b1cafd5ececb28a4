/* The runtime for PHP. docs/php.md describes what it shows. */
#pragma once

#include "runtime/runtime.h"

extern const struct runtime php_runtime;
