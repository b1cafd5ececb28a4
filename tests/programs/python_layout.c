/* Prints the layout of the CPython whose headers it is built with, as tests/tools/python_layout. */
#include <stddef.h>
#include <stdio.h>

#if __has_include(<Python.h>)
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#include <internal/pycore_interp.h>

#define SHOW(name, value) printf(#name " %zu\n", (size_t)(value))
#define OBJECT_PREFIX (sizeof(PyObject) - 16)
#define SHOW_IN_OBJECT(name, offset) SHOW(name, (offset) - OBJECT_PREFIX)

static void show_frames(void)
{
#if PY_MINOR_VERSION == 10
	SHOW(thread_frame, offsetof(PyThreadState, frame));
	SHOW(thread_cframe, offsetof(PyThreadState, cframe));
	SHOW(cframe_previous, offsetof(CFrame, previous));
	SHOW(frame_previous, offsetof(PyFrameObject, f_back));
	SHOW(frame_code, offsetof(PyFrameObject, f_code));
	SHOW(frame_position, offsetof(PyFrameObject, f_lasti));
#elif PY_MINOR_VERSION <= 12
	SHOW(thread_cframe, offsetof(PyThreadState, cframe));
	SHOW(cframe_frame, offsetof(_PyCFrame, current_frame));
	SHOW(frame_code, offsetof(_PyInterpreterFrame, f_code));
	SHOW(frame_position, offsetof(_PyInterpreterFrame, prev_instr));
#else
	SHOW(thread_frame, offsetof(PyThreadState, current_frame));
	SHOW(frame_code, offsetof(_PyInterpreterFrame, f_executable));
	SHOW(frame_position, offsetof(_PyInterpreterFrame, instr_ptr));
#endif
#if PY_MINOR_VERSION >= 11
	SHOW(frame_previous, offsetof(_PyInterpreterFrame, previous));
#endif
#if PY_MINOR_VERSION == 11
	SHOW(cframe_previous, offsetof(_PyCFrame, previous));
	SHOW(frame_is_entry, offsetof(_PyInterpreterFrame, is_entry));
#elif PY_MINOR_VERSION >= 12
	SHOW(frame_owner, offsetof(_PyInterpreterFrame, owner));
#endif
#if PY_MINOR_VERSION >= 14
	SHOW(entry_owner, FRAME_OWNED_BY_INTERPRETER);
#elif PY_MINOR_VERSION >= 12
	SHOW(entry_owner, FRAME_OWNED_BY_CSTACK);
#endif
}

static void show_code(void)
{
	SHOW_IN_OBJECT(code_flags, offsetof(PyCodeObject, co_flags));
	SHOW_IN_OBJECT(code_first_line, offsetof(PyCodeObject, co_firstlineno));
	SHOW_IN_OBJECT(code_file, offsetof(PyCodeObject, co_filename));
	SHOW_IN_OBJECT(code_lines, offsetof(PyCodeObject, co_linetable));
#if PY_MINOR_VERSION == 10
	SHOW_IN_OBJECT(code_name, offsetof(PyCodeObject, co_name));
#else
	SHOW_IN_OBJECT(code_name, offsetof(PyCodeObject, co_qualname));
	SHOW_IN_OBJECT(code_bytecode, offsetof(PyCodeObject, co_code_adaptive));
#endif
#if PY_MINOR_VERSION >= 12
	SHOW_IN_OBJECT(code_version, offsetof(PyCodeObject, co_version));
#endif
}

#define STATE_BITS(field, value)                             \
	({                                                   \
		PyASCIIObject text = {.state.field = value}; \
		*(unsigned short *)&text.state;              \
	})

static void show_objects(void)
{
	SHOW_IN_OBJECT(object_type, offsetof(PyObject, ob_type));
	SHOW_IN_OBJECT(bytes_length, offsetof(PyVarObject, ob_size));
	SHOW_IN_OBJECT(bytes_start, offsetof(PyBytesObject, ob_sval));
	SHOW_IN_OBJECT(text_length, offsetof(PyASCIIObject, length));
	SHOW_IN_OBJECT(text_state, offsetof(PyASCIIObject, state));
	SHOW(text_width_unit, STATE_BITS(kind, 1));
	SHOW(text_is_compact, STATE_BITS(compact, 1));
	SHOW(text_is_ascii, STATE_BITS(ascii, 1));
	SHOW_IN_OBJECT(ascii_start, sizeof(PyASCIIObject));
	SHOW_IN_OBJECT(unicode_start, sizeof(PyCompactUnicodeObject));
}

static void show_threads(void)
{
	SHOW(interpreter_next, offsetof(PyInterpreterState, next));
#if PY_MINOR_VERSION == 10
	SHOW(interpreter_threads, offsetof(PyInterpreterState, tstate_head));
	SHOW(frame_locals, offsetof(PyFrameObject, f_localsplus));
#else
	SHOW(interpreter_threads, offsetof(PyInterpreterState, threads.head));
	SHOW(frame_locals, offsetof(_PyInterpreterFrame, localsplus));
#endif
#if defined(Py_GIL_DISABLED) && PY_MINOR_VERSION >= 14
	SHOW(frame_bytecode_index, offsetof(_PyInterpreterFrame, tlbc_index));
	SHOW_IN_OBJECT(code_bytecode_copies, offsetof(PyCodeObject, co_tlbc));
#endif
}

int main(void)
{
	SHOW(object_prefix, OBJECT_PREFIX);
	show_threads();
	SHOW(thread_id, offsetof(PyThreadState, thread_id));
	show_frames();
	show_code();
	show_objects();
	return 0;
}
#endif
