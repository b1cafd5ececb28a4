/* Finds what a stripped CRuby does not export, in the code of functions that it does. */
#pragma once

#include "runtime/ruby/interpreter.h"

/*
 * Sets out->vm_exec and out->vm_exec_core, or returns false. `exported_vm_exec` is the address of
 * rb_vm_exec, or 0.
 */
bool ruby_find_loop(const struct elf_file *elf, struct ruby_range iseq_eval,
		    uint64_t exported_vm_exec, struct ruby_interpreter *out);
/* Sets out->vm_objspace and out->objspace_gc_bit if `during_gc` only reads that flag. */
void ruby_find_gc_flag(const struct elf_file *elf, struct ruby_range during_gc,
		       struct ruby_settings *out);
