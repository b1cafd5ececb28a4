/* The name that is stored for the code of a symbol. */
#pragma once

#include "base/buffer.h"
#include "symbol/symtab.h"

/*
 * Replaces the content of out with the demangled name of symbol, which is from table. If identical
 * functions were folded into that code, the name says so: "a [or b or c]" or "a [or another]".
 */
void format_function_name(const struct symtab *table, const struct symbol *symbol,
			  struct buffer *out);
