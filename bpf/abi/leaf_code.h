/* The instructions around the sampled one. JIT code has no file to read them from later. */
#pragma once

/* On arm64, V8's interpreter runs over 100 bytes before it makes its frame. */
enum { LEAF_CODE_BEFORE = 8, LEAF_CODE_SIZE = 144 };
