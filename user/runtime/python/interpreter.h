/* Detects an ELF file that contains CPython, or only its _asyncio module. */
#pragma once

#include "abi/python.h"
#include "elf/elf_file.h"

/* All addresses are ELF addresses. */
struct python_interpreter {
	struct python_settings settings; /* all zero if its frames cannot be read */
	char unsupported_build[48];	 /* if unsupported, a description of the build */
	uint64_t loop_start; /* the evaluation loop, without its cold parts; 0 in _asyncio */
	uint64_t loop_size;
	uint64_t loop_frame_size; /* on x86-64, with the return address; otherwise 0 */
	uint64_t image_start;
	uint64_t image_end;
};

/* Returns nullptr if `elf` contains neither. The caller frees the result with free(). */
struct python_interpreter *python_interpreter_find(const struct elf_file *elf, const char *path);

/* In a tail-call build, the loop only calls an instruction handler, which tail-calls the next. */
static inline bool python_interpreter_has_tail_calls(const struct python_interpreter *interpreter)
{
	return interpreter->loop_size && interpreter->loop_size < 4096;
}
