/* Parses the tables of structure offsets that CPython has for debuggers, from 3.13 on. */
#pragma once

#include "abi/python.h"
#include "base/reader.h"

constexpr size_t PYTHON_MAX_DEBUG_OFFSETS_SIZE = 2048;

/*
 * Parses the _Py_DebugOffsets at the start of _PyRuntime. Sets out->layout and out->coroutines, and
 * sets out->interpreter_list to an offset in _PyRuntime. Returns false if `table` is not
 * recognized.
 */
[[nodiscard]] bool python_parse_debug_offsets(struct reader table, struct python_settings *out);
/* Parses the section .AsyncioDebug. */
[[nodiscard]] bool python_parse_asyncio_offsets(struct reader table,
						struct python_task_layout *out);
