#include "runtime/hotspot/layout.h"

#include "base/log.h"
#include "elf/elf_symbols.h"

constexpr size_t MAX_TABLE_ROWS = 8192;
constexpr size_t PAGE_COPY_COUNT = 29;
constexpr size_t MAX_ROW_SIZE = 128;
constexpr size_t MAX_SYMBOL_LENGTH = 1024;

enum table_symbol {
	FIELD_TABLE,
	FIELD_STRIDE,
	FIELD_OWNER,
	FIELD_NAME,
	FIELD_TYPE,
	FIELD_OFFSET,
	FIELD_ADDRESS,
	TYPE_TABLE,
	TYPE_STRIDE,
	TYPE_NAME,
	TYPE_SIZE,
};

static const char *const symbol_names[HOTSPOT_SYMBOL_COUNT] = {
	[FIELD_TABLE] = "gHotSpotVMStructs",
	[FIELD_STRIDE] = "gHotSpotVMStructEntryArrayStride",
	[FIELD_OWNER] = "gHotSpotVMStructEntryTypeNameOffset",
	[FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
	[FIELD_TYPE] = "gHotSpotVMStructEntryTypeStringOffset",
	[FIELD_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
	[FIELD_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
	[TYPE_TABLE] = "gHotSpotVMTypes",
	[TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
	[TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
	[TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
};

/* `size` applies unless the JVM declares a 16-bit type. A name without "::" is a type's. */
static const struct field_spec {
	uint8_t size;
	const char *name;
	const char *other_name; /* in other releases */
} field_specs[HOTSPOT_FIELD_COUNT] = {
	[VM_MAJOR_VERSION] = {4, "Abstract_VM_Version::_vm_major_version"},
	[VM_CODE_HEAPS] = {8, "CodeCache::_heaps"},
	[VM_CODE_START] = {8, "CodeCache::_low_bound"},
	[VM_CODE_END] = {8, "CodeCache::_high_bound"},
	[VM_INTERPRETER] = {8, "AbstractInterpreter::_code"},
	[VM_CALL_STUB_RETURN] = {8, "StubRoutines::_call_stub_return_address"},
	[ARRAY_LENGTH] = {4, "GrowableArrayBase::_len", "GenericGrowableArray::_len"},
	[ARRAY_DATA] = {8, "GrowableArray<int>::_data"},
	[HEAP_MEMORY] = {8, "CodeHeap::_memory"},
	[HEAP_SEGMENT_MAP] = {8, "CodeHeap::_segmap"},
	[HEAP_SEGMENT_SHIFT] = {4, "CodeHeap::_log2_segment_size"},
	[SPACE_START] = {8, "VirtualSpace::_low_boundary"},
	[SPACE_END] = {8, "VirtualSpace::_high_boundary"},
	[BLOCK_IS_USED] = {1, "HeapBlock::Header::_used"},
	[QUEUE_BUFFER] = {8, "StubQueue::_stub_buffer"},
	[QUEUE_SIZE] = {4, "StubQueue::_buffer_limit"},
	[BLOB_NAME] = {8, "CodeBlob::_name"},
	[BLOB_SIZE] = {4, "CodeBlob::_size"},
	[BLOB_FRAME_SIZE] = {4, "CodeBlob::_frame_size"},
	[BLOB_FRAME_COMPLETE] = {4, "CodeBlob::_frame_complete_offset"},
	[NMETHOD_METHOD] = {8, "nmethod::_method", "CompiledMethod::_method"},
	[NMETHOD_COMPILE_ID] = {4, "nmethod::_compile_id"},
	[NMETHOD_STATE] = {1, "nmethod::_state"},
	[NMETHOD_ORIGINAL_PC] = {4, "nmethod::_orig_pc_offset"},
	[NMETHOD_PCS_OFFSET] = {4, "nmethod::_scopes_pcs_offset"},
	[NMETHOD_STUB_OFFSET] = {4, "nmethod::_stub_offset"},
	[PC_OFFSET] = {4, "PcDesc::_pc_offset"},
	[PC_SCOPE] = {4, "PcDesc::_scope_decode_offset"},
	[METHOD_CONST] = {8, "Method::_constMethod"},
	[METHOD_CODE] = {8, "Method::_code"},
	[CONST_POOL] = {8, "ConstMethod::_constants"},
	[CONST_WORD_COUNT] = {4, "ConstMethod::_constMethod_size"},
	[CONST_FLAGS] = {4, "ConstMethod::_flags._flags", "ConstMethod::_flags"},
	[CONST_CODE_SIZE] = {2, "ConstMethod::_code_size"},
	[CONST_NAME_INDEX] = {2, "ConstMethod::_name_index"},
	[POOL_HOLDER] = {8, "ConstantPool::_pool_holder"},
	[POOL_CACHE] = {8, "ConstantPool::_cache"},
	[POOL_FILE_INDEX] = {2, "ConstantPool::_source_file_name_index"},
	[KLASS_NAME] = {8, "Klass::_name"},
	[SYMBOL_LENGTH] = {2, "Symbol::_length"},
	[SYMBOL_BODY] = {1, "Symbol::_body"},
	[SIZEOF_BLOCK] = {8, "HeapBlock"},
	[SIZEOF_NMETHOD] = {8, "nmethod"},
	[SIZEOF_PC] = {8, "PcDesc"},
	[SIZEOF_CONST] = {8, "ConstMethod"},
	[SIZEOF_POOL] = {8, "ConstantPool"},
	[BLOB_CODE_BEGIN] = {8, "CodeBlob::_code_begin"},
	[NMETHOD_SCOPES_BEGIN] = {8, "CompiledMethod::_scopes_data_begin"},
	[NMETHOD_PCS_END_OFFSET] = {4, "nmethod::_dependencies_offset"},
	[NMETHOD_DEOPT_BEGIN] = {8, "CompiledMethod::_deopt_handler_begin"},
	[NMETHOD_DEOPT_MH_BEGIN] = {8, "CompiledMethod::_deopt_mh_handler_begin"},
	[NMETHOD_METADATA_OFFSET] = {4, "nmethod::_metadata_offset"},
	[BLOB_CODE_OFFSET] = {4, "CodeBlob::_code_offset"},
	[BLOB_DATA_OFFSET] = {4, "CodeBlob::_data_offset"},
	[NMETHOD_IMMUTABLE_DATA] = {8, "nmethod::_immutable_data"},
	[NMETHOD_IMMUTABLE_SIZE] = {4, "nmethod::_immutable_data_size"},
	[NMETHOD_SCOPES_OFFSET] = {4, "nmethod::_scopes_data_offset"},
	[NMETHOD_DEOPT_OFFSET] = {4, "nmethod::_deopt_handler_offset",
				  "nmethod::_deopt_handler_entry_offset"},
	[NMETHOD_DEOPT_MH_OFFSET] = {4, "nmethod::_deopt_mh_handler_offset"},
	[BLOB_MUTABLE_DATA] = {8, "CodeBlob::_mutable_data"},
	[BLOB_RELOCATION_SIZE] = {4, "CodeBlob::_relocation_size"},
	[VM_COUNTERS] = {8, "PerfMemory::_prologue"},
	[COUNTERS_FIRST_OFFSET] = {4, "PerfDataPrologue::entry_offset"},
	[COUNTERS_COUNT] = {4, "PerfDataPrologue::num_entries"},
	[COUNTER_SIZE] = {4, "PerfDataEntry::entry_length"},
	[COUNTER_NAME_OFFSET] = {4, "PerfDataEntry::name_offset"},
	[COUNTER_DATA_OFFSET] = {4, "PerfDataEntry::data_offset"},
	[VM_HEAP] = {8, "Universe::_collectedHeap"},
	[HEAP_COLLECTION_COUNT] = {4, "CollectedHeap::_total_collections"},
	[VM_SHENANDOAH_REGION_SIZE] = {8, "ShenandoahHeapRegion::RegionSizeBytes"},
	[KLASS_SUPER] = {8, "Klass::_super"},
	[KLASS_POOL] = {8, "InstanceKlass::_constants"},
	[VM_KLASS_BASE] = {8, "CompressedKlassPointers::_base",
			   "CompressedKlassPointers::_narrow_klass._base"},
	[VM_KLASS_SHIFT] = {4, "CompressedKlassPointers::_shift",
			    "CompressedKlassPointers::_narrow_klass._shift"},
	[KLASS_LOADER_DATA] = {8, "Klass::_class_loader_data"},
	[LOADER_OBJECT] = {8, "ClassLoaderData::_class_loader"},
	[LOADER_IS_FOR_HIDDEN_CLASS] = {1, "ClassLoaderData::_has_class_mirror_holder"},
	[VM_FLAGS] = {8, "JVMFlag::flags", "Flag::flags"},
	[VM_FLAG_COUNT] = {4, "JVMFlag::numFlags", "Flag::numFlags"},
	[FLAG_NAME] = {8, "JVMFlag::_name", "Flag::_name"},
	[FLAG_ADDRESS] = {8, "JVMFlag::_addr", "Flag::_addr"},
	[SIZEOF_FLAG] = {8, "JVMFlag", "Flag"},
	[VM_THREADS] = {8, "ThreadsSMRSupport::_java_thread_list"},
	[VM_REFERENCE_BASE] = {8, "CompressedOops::_base", "CompressedOops::_narrow_oop._base"},
	[VM_REFERENCE_SHIFT] = {4, "CompressedOops::_shift", "CompressedOops::_narrow_oop._shift"},
	[THREADS_COUNT] = {4, "ThreadsList::_length"},
	[THREADS_DATA] = {8, "ThreadsList::_threads"},
	[THREAD_OBJECT] = {8, "JavaThread::_threadObj"},
	[THREAD_STACK_BASE] = {8, "JavaThread::_stack_base", "Thread::_stack_base"},
	[THREAD_STACK_SIZE] = {8, "JavaThread::_stack_size", "Thread::_stack_size"},
};

/* Direct-mapped. The tables and their strings would otherwise take 2,500 system calls. */
struct page_copies {
	uint64_t end_addresses[PAGE_COPY_COUNT]; /* 0 for an unused copy */
	uint8_t bytes[PAGE_COPY_COUNT][REMOTE_PAGE_SIZE];
};

struct table_reader {
	struct vm_reader reader;
	uint64_t values[HOTSPOT_SYMBOL_COUNT]; /* of the symbols */
	uint8_t row[MAX_ROW_SIZE];
	uint8_t pointer_size;
};

void hotspot_symbols_find(const struct elf_file *elf, struct hotspot_symbols *out)
{
	scoped(elf_symbols) struct elf_symbols symbols = {};

	*out = (struct hotspot_symbols){.is_32_bit = !elf->is_64_bit};
	if (log_debug_error(elf_symbols_read_dynamic(elf, &symbols)))
		return;
	for (size_t i = 0; i < elf_symbols_get_count(&symbols); i++) {
		Elf64_Sym symbol = elf_symbols_get(&symbols, i);

		for (size_t j = 0; j < HOTSPOT_SYMBOL_COUNT; j++)
			if (strcmp(symbols.names.data + symbol.st_name, symbol_names[j]) == 0)
				out->addresses[j] = symbol.st_value;
	}
}

static bool read_through_page_copies(struct vm_reader *reader, uint64_t address, size_t size,
				     void *out)
{
	struct page_copies *pages = reader->pages;
	size_t offset = address % REMOTE_PAGE_SIZE;
	size_t index = address / REMOTE_PAGE_SIZE % PAGE_COPY_COUNT;
	uint64_t end = address - offset + REMOTE_PAGE_SIZE;

	if (!pages || size > REMOTE_PAGE_SIZE - offset)
		return remote_reader_read(reader->remote, address, size, out);
	if (pages->end_addresses[index] != end &&
	    !remote_reader_read(reader->remote, address - offset, REMOTE_PAGE_SIZE,
				pages->bytes[index]))
		return false;
	pages->end_addresses[index] = end;
	memcpy(out, pages->bytes[index] + offset, size);
	return true;
}

void vm_read_bytes(struct vm_reader *reader, uint64_t address, size_t size, void *out)
{
	reader->failed =
		reader->failed || (size && !read_through_page_copies(reader, address, size, out));
	if (reader->failed && size)
		memset(out, 0, size);
}

uint64_t vm_read_integer(struct vm_reader *reader, uint64_t address, size_t size)
{
	uint64_t value = 0;

	vm_read_bytes(reader, address, size, &value);
	return value;
}

uint64_t vm_read_field(struct vm_reader *reader, uint64_t object, enum hotspot_field field)
{
	const struct field_layout *layout = &reader->layout->fields[field];

	return vm_read_integer(reader, object + layout->offset, layout->size);
}

struct vm_string vm_read_string(struct vm_reader *reader, uint64_t address)
{
	struct vm_string string = {};
	size_t size = MIN(VM_STRING_SIZE - 1, REMOTE_PAGE_SIZE - address % REMOTE_PAGE_SIZE);

	/* The next page may be unmapped, so it is read only if the string continues there. */
	vm_read_bytes(reader, address, size, string.text);
	if (strlen(string.text) == size)
		vm_read_bytes(reader, address + size, VM_STRING_SIZE - 1 - size,
			      string.text + size);
	return string;
}

/* Modified UTF-8 encodes each half of a surrogate pair separately, in 3 bytes. */
static void append_modified_utf8(struct buffer *out, const uint8_t *text, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		const uint8_t *pair = text + i;

		if (size - i < 6 || pair[0] != 0xed || pair[1] >> 4 != 0xa || pair[3] != 0xed ||
		    pair[4] >> 4 != 0xb) {
			buffer_append(out, pair, 1);
			continue;
		}

		uint32_t code_point = 0x10000 + ((pair[1] & 0xf) << 16 | (pair[2] & 0x3f) << 10 |
						 (pair[4] & 0xf) << 6 | (pair[5] & 0x3f));

		buffer_append_char(out, (char)(0xf0 | code_point >> 18));
		for (int shift = 12; shift >= 0; shift -= 6)
			buffer_append_char(out, (char)(0x80 | (code_point >> shift & 0x3f)));
		i += 5;
	}
}

void vm_read_symbol(struct vm_reader *reader, uint64_t address, struct buffer *out)
{
	size_t length = vm_read_field(reader, address, SYMBOL_LENGTH);
	uint8_t text[MAX_SYMBOL_LENGTH];

	length = MIN(length, sizeof(text));
	vm_read_bytes(reader, address + layout_get_offset(reader->layout, SYMBOL_BODY), length,
		      text);
	/* Modified UTF-8 has no zero bytes. */
	reader->failed |= !length || memchr(text, 0, length);
	if (!reader->failed)
		append_modified_utf8(out, text, length);
}

void vm_read_object(struct vm_reader *reader, uint64_t address, size_t size, struct vm_object *out)
{
	*out = (struct vm_object){.layout = reader->layout, .address = address};
	vm_read_bytes(reader, address, MIN(size, MAX_OBJECT_SIZE), out->bytes);
}

uint64_t vm_object_get(const struct vm_object *object, enum hotspot_field field)
{
	const struct field_layout *layout = &object->layout->fields[field];
	uint64_t value = 0;

	if (layout->offset <= MAX_OBJECT_SIZE - layout->size)
		memcpy(&value, object->bytes + layout->offset, layout->size);
	return value;
}

uint32_t hotspot_decode_unsigned5(struct reader *reader, bool excludes_zero)
{
	constexpr uint8_t FIRST_CONTINUATION_BYTE = 192;
	uint32_t value = 0;

	for (unsigned i = 0; i < 5; i++) {
		uint8_t byte = reader_read_u8(reader);

		value += (uint32_t)(byte - excludes_zero) << 6 * i;
		if (byte < FIRST_CONTINUATION_BYTE)
			break;
	}
	return value;
}

static uint64_t get_cell(const struct table_reader *table, enum table_symbol column)
{
	uint64_t offset = table->values[column], value = 0;

	if (offset <= MAX_ROW_SIZE - sizeof(value))
		memcpy(&value, table->row + offset, table->pointer_size);
	return value;
}

/* `start` is FIELD_TABLE or TYPE_TABLE. Returns false past the last row. */
static bool read_row(struct table_reader *table, enum table_symbol start, size_t index)
{
	uint64_t stride = table->values[start + 1];

	if (index == MAX_TABLE_ROWS || stride > MAX_ROW_SIZE)
		return false;
	vm_read_bytes(&table->reader, table->values[start] + index * stride, stride, table->row);
	return !table->reader.failed && get_cell(table, start + 2);
}

/* Returns the first field with a name that starts with `name`, or HOTSPOT_FIELD_COUNT. */
static size_t find_field(const char *name, size_t compared_size)
{
	size_t field = 0;

	while (field < HOTSPOT_FIELD_COUNT &&
	       strncmp(field_specs[field].name, name, compared_size) != 0 &&
	       strncmp(field_specs[field].other_name ?: "::", name, compared_size) != 0)
		field++;
	return field;
}

static uint8_t get_field_size(struct table_reader *table, size_t field)
{
	uint64_t address = get_cell(table, FIELD_TYPE);
	struct vm_string type =
		address ? vm_read_string(&table->reader, address) : (struct vm_string){};

	return strcmp(type.text, "u2") == 0 || strstr(type.text, "int16_t") ?
		       2 :
		       MIN(field_specs[field].size, table->pointer_size);
}

static void read_field_table(struct table_reader *table, struct hotspot_layout *out)
{
	char name[2 * VM_STRING_SIZE + 2];
	uint64_t owner = 0;
	char *suffix = nullptr; /* in `name`; nullptr if no field of `owner` is needed */

	for (size_t i = 0; read_row(table, FIELD_TABLE, i); i++) {
		if (owner != get_cell(table, FIELD_OWNER)) {
			owner = get_cell(table, FIELD_OWNER);
			suffix = stpcpy(stpcpy(name, vm_read_string(&table->reader, owner).text),
					"::");
			if (find_field(name, suffix - name) == HOTSPOT_FIELD_COUNT)
				suffix = nullptr;
		}
		if (!suffix)
			continue;
		stpcpy(suffix, vm_read_string(&table->reader, get_cell(table, FIELD_NAME)).text);

		size_t field = find_field(name, sizeof(name));

		if (field < HOTSPOT_FIELD_COUNT)
			out->fields[field] = (struct field_layout){
				get_cell(table, FIELD_ADDRESS) ?: get_cell(table, FIELD_OFFSET),
				get_field_size(table, field)};
	}
}

static void read_type_table(struct table_reader *table, struct hotspot_layout *out)
{
	for (size_t i = 0; read_row(table, TYPE_TABLE, i); i++) {
		struct vm_string name = vm_read_string(&table->reader, get_cell(table, TYPE_NAME));
		size_t field = find_field(name.text, sizeof(name.text));

		if (field < HOTSPOT_FIELD_COUNT)
			out->fields[field] = (struct field_layout){get_cell(table, TYPE_SIZE),
								   field_specs[field].size};
	}
}

/* Returns the name of the first of the fields from `first` to `last` that is missing, or nullptr.
 */
static const char *find_missing_field(const struct hotspot_layout *layout, size_t first,
				      size_t last)
{
	for (size_t field = first; field <= last; field++)
		if (!layout_has_field(layout, field))
			return field_specs[field].name;
	return nullptr;
}

static const char *check_layout(const struct hotspot_layout *layout)
{
	const char *missing = find_missing_field(layout, 0, FIRST_OPTIONAL_FIELD - 1);

	if (missing)
		return missing;
	if (layout_has_field(layout, BLOB_CODE_BEGIN))
		return find_missing_field(layout, BLOB_CODE_BEGIN, NMETHOD_METADATA_OFFSET);
	missing = find_missing_field(layout, BLOB_CODE_OFFSET, NMETHOD_DEOPT_OFFSET);
	if (missing || layout_has_field(layout, NMETHOD_METADATA_OFFSET))
		return missing;
	return find_missing_field(layout, BLOB_MUTABLE_DATA, BLOB_RELOCATION_SIZE);
}

const char *hotspot_layout_read(struct remote_reader *remote, const struct hotspot_symbols *symbols,
				uint64_t bias, struct hotspot_layout *out)
{
	scoped(memory) struct page_copies *pages = NEW(struct page_copies);
	struct table_reader table = {.reader = {.remote = remote, .pages = pages},
				     .pointer_size = symbols->is_32_bit ? 4 : 8};

	*out = (struct hotspot_layout){};
	for (size_t i = 0; i < HOTSPOT_SYMBOL_COUNT; i++) {
		if (!symbols->addresses[i])
			return symbol_names[i];
		table.values[i] = vm_read_integer(&table.reader, symbols->addresses[i] + bias,
						  table.pointer_size);
	}
	read_field_table(&table, out);
	read_type_table(&table, out);
	return symbols->is_32_bit ? "64-bit structures" : check_layout(out);
}
