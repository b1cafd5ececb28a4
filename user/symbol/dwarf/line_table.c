#include "symbol/dwarf/line_table.h"

#include <dwarf.h>

#include "symbol/dwarf/ranges.h"

struct row {
	uint64_t address;
	struct line_position position;
};

struct path_entry {
	const char *name;
	uint64_t directory;
	char *path; /* joined on first use */
};

typedef VECTOR(struct path_entry) path_list;

struct line_table {
	path_list directories; /* the first is the compilation directory */
	path_list files;
	VECTOR(struct row) rows;
	range_list sequences; /* the first row in the value's upper half, the count in its lower */
};

struct header {
	const struct line_sections *sections;
	size_t offset_size;
	uint8_t instruction_size;
	int8_t line_base;
	uint8_t line_range;
	uint8_t opcode_base;
	const uint8_t *operand_counts;
};

static const char *get_string_at(struct reader section, uint64_t offset)
{
	reader_read_bytes(&section, offset);
	return reader_read_string(&section);
}

static void read_field(const struct header *header, struct reader *reader, uint64_t content,
		       uint64_t form, struct path_entry *entry)
{
	const char *text = "";
	uint64_t number = 0;

	if (form == DW_FORM_string)
		text = reader_read_string(reader);
	else if (form == DW_FORM_line_strp || form == DW_FORM_strp)
		text = get_string_at(form == DW_FORM_strp ? header->sections->str :
							    header->sections->line_str,
				     reader_read_unsigned(reader, header->offset_size));
	else if (form == DW_FORM_udata)
		number = reader_read_uleb(reader);
	else if (form == DW_FORM_data1)
		number = reader_read_u8(reader);
	else if (form == DW_FORM_data2)
		number = reader_read_u16(reader);
	else if (form == DW_FORM_data4 || form == DW_FORM_data8 || form == DW_FORM_data16)
		reader_read_bytes(reader, form == DW_FORM_data4 ? 4 :
					  form == DW_FORM_data8 ? 8 :
								  16);
	else if (form == DW_FORM_block)
		reader_read_bytes(reader, reader_read_uleb(reader));
	else
		reader_fail(reader);
	if (content == DW_LNCT_path)
		entry->name = text;
	else if (content == DW_LNCT_directory_index)
		entry->directory = number;
}

static void read_v5_paths(const struct header *header, struct reader *reader, path_list *out)
{
	uint8_t field_count = reader_read_u8(reader);
	const struct reader first_field = *reader;

	for (int i = 0; i < 2 * field_count; i++)
		reader_read_uleb(reader);
	for (uint64_t remaining = reader_read_uleb(reader);
	     remaining && field_count && !reader->failed; remaining--) {
		struct reader fields = first_field;
		struct path_entry entry = {.name = ""};

		for (int i = 0; i < field_count; i++) {
			uint64_t content = reader_read_uleb(&fields);

			read_field(header, reader, content, reader_read_uleb(&fields), &entry);
		}
		vector_push(out, entry);
	}
}

/* Before DWARF 5 both lists count from 1. */
static void read_v4_paths(struct line_table *table, struct reader *reader, const char *directory)
{
	vector_push(&table->directories, (struct path_entry){.name = directory});
	for (const char *name; *(name = reader_read_string(reader));)
		vector_push(&table->directories, (struct path_entry){.name = name});
	vector_push(&table->files, (struct path_entry){.name = ""});
	for (const char *name; *(name = reader_read_string(reader));) {
		vector_push(&table->files, (struct path_entry){name, reader_read_uleb(reader)});
		reader_read_uleb(reader); /* time */
		reader_read_uleb(reader); /* size */
	}
}

/* On return, `unit` covers only the line number program. */
static bool read_header(struct line_table *table, struct reader *unit, const char *directory,
			struct header *header)
{
	uint64_t size = reader_read_u32(unit);

	header->offset_size = size == UINT32_MAX ? 8 : 4;
	*unit = reader_read_slice(unit, size == UINT32_MAX ? reader_read_u64(unit) : size);

	uint16_t version = reader_read_u16(unit);

	reader_read_bytes(unit, version >= 5 ? 2 : 0); /* the sizes of an address and a segment */

	struct reader fields =
		reader_read_slice(unit, reader_read_unsigned(unit, header->offset_size));

	header->instruction_size = reader_read_u8(&fields);
	reader_read_bytes(
		&fields,
		version >= 4 ? 2 : 1); /* maximum_operations_per_instruction, default_is_stmt */
	header->line_base = (int8_t)reader_read_u8(&fields);
	header->line_range = reader_read_u8(&fields);
	header->opcode_base = reader_read_u8(&fields);
	header->operand_counts = reader_read_bytes(&fields, header->opcode_base - UINT64_C(1));
	if (fields.failed || version < 2 || version > 5 || !header->line_range)
		return false;
	if (version < 5) {
		read_v4_paths(table, &fields, directory);
	} else {
		read_v5_paths(header, &fields, &table->directories);
		read_v5_paths(header, &fields, &table->files);
	}
	return true;
}

struct state_machine {
	struct row row;
	size_t first_row; /* of the sequence */
};

static void start_sequence(const struct line_table *table, struct state_machine *machine)
{
	*machine = (struct state_machine){.row.position = {1, 1}, .first_row = table->rows.count};
}

/* Of several rows at one address, the last describes the instruction. */
static void add_row(struct line_table *table, const struct state_machine *machine)
{
	if (table->rows.count > machine->first_row &&
	    table->rows.items[table->rows.count - 1].address == machine->row.address)
		table->rows.count--;
	vector_push(&table->rows, machine->row);
}

static void run_extended_opcode(struct line_table *table, const struct header *header,
				struct reader operation, struct state_machine *machine)
{
	uint8_t opcode = reader_read_u8(&operation);
	size_t first = machine->first_row;
	size_t count = table->rows.count - first;

	if (opcode == DW_LNE_set_address)
		machine->row.address =
			reader_read_unsigned(&operation, MIN(reader_get_remaining(&operation), 8));
	if (opcode != DW_LNE_end_sequence)
		return;
	if (count && table->rows.items[first].address >= header->sections->code_start)
		vector_push(&table->sequences,
			    (struct range){table->rows.items[first].address, machine->row.address,
					   first << 32 | count});
	else
		table->rows.count = first;
	start_sequence(table, machine);
}

static void run_program(struct line_table *table, const struct header *header,
			struct reader program)
{
	struct state_machine machine;
	struct row *row = &machine.row;

	start_sequence(table, &machine);
	while (reader_get_remaining(&program)) {
		uint8_t opcode = reader_read_u8(&program);
		int special = (opcode == DW_LNS_const_add_pc ? 255 : opcode) - header->opcode_base;

		if (opcode >= header->opcode_base) {
			row->address += special / header->line_range * header->instruction_size;
			row->position.line += header->line_base + special % header->line_range;
			add_row(table, &machine);
		} else if (opcode == 0) {
			run_extended_opcode(table, header,
					    reader_read_slice(&program, reader_read_uleb(&program)),
					    &machine);
		} else if (opcode == DW_LNS_copy) {
			add_row(table, &machine);
		} else if (opcode == DW_LNS_advance_pc) {
			row->address += reader_read_uleb(&program) * header->instruction_size;
		} else if (opcode == DW_LNS_advance_line) {
			row->position.line += (uint32_t)reader_read_sleb(&program);
		} else if (opcode == DW_LNS_set_file) {
			row->position.file = reader_read_uleb(&program);
		} else if (opcode == DW_LNS_const_add_pc) {
			row->address += special / header->line_range * header->instruction_size;
		} else if (opcode == DW_LNS_fixed_advance_pc) {
			row->address += reader_read_u16(&program);
		} else {
			for (int i = 0; i < header->operand_counts[opcode - 1]; i++)
				reader_read_uleb(&program);
		}
	}
}

struct line_table *line_table_create(const struct line_sections *sections, uint64_t offset,
				     const char *directory)
{
	struct line_table *table = NEW(struct line_table);
	struct header header = {.sections = sections};
	struct reader unit = sections->line;

	reader_read_bytes(&unit, offset);
	if (read_header(table, &unit, directory, &header))
		run_program(table, &header, unit);
	ranges_sort(&table->sequences);
	return table;
}

void line_table_destroy(struct line_table *table)
{
	if (!table)
		return;
	vector_for_each(file, &table->files)
		free(file->path);
	free(table->directories.items);
	free(table->files.items);
	free(table->rows.items);
	free(table->sequences.items);
	free(table);
}

bool line_table_find(const struct line_table *table, uint64_t address, struct line_position *out)
{
	const struct range *sequence = ranges_find(&table->sequences, address);

	if (!sequence)
		return false;

	const struct row *row = table->rows.items + (sequence->value >> 32);

	for (uint32_t count = sequence->value; count > 1; count -= count / 2)
		if (row[count / 2].address <= address)
			row += count / 2;
	*out = row->position;
	return true;
}

static void append_path(struct buffer *path, const char *component)
{
	while (strncmp(component, "./", 2) == 0)
		component += 1 + strspn(component + 1, "/");
	if (*component == '/')
		path->size = 0;
	if (!*component || strcmp(component, ".") == 0)
		return;
	if (path->size && path->data[path->size - 1] != '/')
		buffer_append_char(path, '/');
	buffer_append_string(path, component);
}

const char *line_table_get_path(struct line_table *table, uint64_t file)
{
	if (file >= table->files.count || !*table->files.items[file].name)
		return "";

	struct path_entry *entry = &table->files.items[file];
	struct buffer path = {0};

	if (entry->path)
		return entry->path;
	if (entry->directory < table->directories.count) {
		append_path(&path, table->directories.items[0].name);
		append_path(&path, entry->directory ?
					   table->directories.items[entry->directory].name :
					   "");
	}
	append_path(&path, entry->name);
	return entry->path = buffer_get_string(&path);
}
