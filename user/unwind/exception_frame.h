/*
 * To enter an exception handler, _Unwind_RaiseException() and _Unwind_Resume() overwrite their own
 * saved registers and return address with those of the handler's frame, and only later move sp
 * there. In between, their CFI pairs that frame's pc with the wrong stack pointer.
 */
#pragma once

#include "unwind/walk.h"

/* Whether `row` is of a function that calls __builtin_eh_return(). */
static inline bool row_is_exception_return(const struct arch *arch, const struct row *row)
{
	return arch->exception_registers &&
	       row_get_volatile_registers(row, arch) == arch->exception_registers;
}

/*
 * `registers` are those of such a function at `site`, and `caller` is the result of its row. If the
 * return address has been overwritten, corrects the sp and pc of `caller`. Returns its site kind.
 */
enum site_kind exception_frame_correct_caller(struct walk *walk, const struct site *site,
					      const struct registers *registers,
					      struct registers *caller);
