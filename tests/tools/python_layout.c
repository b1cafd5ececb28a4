/*
 * Prints a layout of CPython. Usage: python_layout FILE, for the one that is read from that file;
 * python_layout MINOR[t], for the one that is built in.
 */
#include <fcntl.h>
#include <stdio.h>

#include "abi/python_layout.h"
#include "runtime/python/interpreter.h"

#define SHOW(name, value) printf(#name " %zu\n", (size_t)(value))
#define SHOW_FIELD(name) SHOW(name, layout->name)

static struct python_layout load_layout(const char *argument)
{
	char *suffix;
	unsigned long minor = strtoul(argument, &suffix, 10);
	scoped(elf_file) struct elf_file *elf = nullptr;
	size_t index = python_get_layout_index(minor, *suffix == 't');

	if (index < PYTHON_LAYOUT_COUNT)
		return python_layouts[index];
	if (elf_file_open(open(argument, O_RDONLY | O_CLOEXEC), &elf))
		exit(1);

	scoped(memory) struct python_interpreter *interpreter =
		python_interpreter_find(elf, argument);

	return interpreter->settings.layout;
}

int main(int argc, char **argv)
{
	const struct python_layout *layout = (const struct python_layout[]){load_layout(argv[1])};
	unsigned shift = layout->text_state_shift;

	SHOW_FIELD(interpreter_next);
	SHOW_FIELD(interpreter_threads);
	SHOW_FIELD(object_prefix);
	SHOW_FIELD(frame_locals);
	SHOW_FIELD(frame_bytecode_index);
	SHOW_FIELD(code_bytecode_copies);
	SHOW_FIELD(thread_id);
	SHOW_FIELD(thread_frame);
	SHOW_FIELD(thread_cframe);
	SHOW_FIELD(cframe_frame);
	SHOW_FIELD(cframe_previous);
	SHOW_FIELD(frame_previous);
	SHOW_FIELD(frame_code);
	SHOW_FIELD(frame_position);
	SHOW_FIELD(frame_is_entry);
	SHOW_FIELD(frame_owner);
	SHOW_FIELD(entry_owner);
	SHOW_FIELD(code_flags);
	SHOW_FIELD(code_first_line);
	SHOW_FIELD(code_version);
	SHOW_FIELD(code_name);
	SHOW_FIELD(code_file);
	SHOW_FIELD(code_lines);
	SHOW_FIELD(code_bytecode);
	SHOW_FIELD(ascii_start);
	SHOW_FIELD(unicode_start);
	SHOW(object_type, offsetof(struct python_object, type));
	SHOW(bytes_length, offsetof(struct python_object, length));
	SHOW(bytes_start, PYTHON_BYTES_START);
	SHOW(text_length, offsetof(struct python_object, length));
	SHOW(text_state, offsetof(struct python_object, state));
	SHOW(text_width_unit, PYTHON_TEXT_WIDTH_UNIT << shift);
	SHOW(text_is_compact, PYTHON_TEXT_IS_COMPACT << shift);
	SHOW(text_is_ascii, PYTHON_TEXT_IS_ASCII << shift);
	return 0;
}
