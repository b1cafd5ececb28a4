/* XXH3, and uthash set up to use it. */
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/alloc.h"

#define HASH_FUNCTION(key, size, hash) ((hash) = (unsigned)XXH3_64bits(key, size))
#define uthash_fatal(message) alloc_fail()
#include <uthash.h>
