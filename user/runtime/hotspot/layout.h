/*
 * The layout of one JVM's structures, from the tables that libjvm.so exports for debuggers
 * (vmStructs). Everything here runs on an I/O worker, and treats the JVM's memory as untrusted.
 */
#pragma once

#include "base/buffer.h"
#include "base/reader.h"
#include "elf/elf_file.h"
#include "process/remote_memory.h"

enum hotspot_field : uint8_t {
	/* Static fields. */
	VM_MAJOR_VERSION,
	VM_CODE_HEAPS,
	VM_CODE_START,
	VM_CODE_END,
	VM_INTERPRETER,
	VM_CALL_STUB_RETURN,
	/* Instance fields. */
	ARRAY_LENGTH,
	ARRAY_DATA,
	HEAP_MEMORY,
	HEAP_SEGMENT_MAP,
	HEAP_SEGMENT_SHIFT,
	SPACE_START,
	SPACE_END,
	BLOCK_IS_USED,
	QUEUE_BUFFER,
	QUEUE_SIZE,
	BLOB_NAME,
	BLOB_SIZE,
	BLOB_FRAME_SIZE,
	BLOB_FRAME_COMPLETE,
	NMETHOD_METHOD,
	NMETHOD_COMPILE_ID,
	NMETHOD_STATE,
	NMETHOD_ORIGINAL_PC,
	NMETHOD_PCS_OFFSET,
	NMETHOD_STUB_OFFSET,
	PC_OFFSET,
	PC_SCOPE,
	METHOD_CONST,
	METHOD_CODE,
	CONST_POOL,
	CONST_WORD_COUNT,
	CONST_FLAGS,
	CONST_CODE_SIZE,
	CONST_NAME_INDEX,
	POOL_HOLDER,
	POOL_CACHE,
	POOL_FILE_INDEX,
	KLASS_NAME,
	SYMBOL_LENGTH,
	SYMBOL_BODY,
	/* The sizes of types. */
	SIZEOF_BLOCK,
	SIZEOF_NMETHOD,
	SIZEOF_PC,
	SIZEOF_CONST,
	SIZEOF_POOL,
	FIRST_OPTIONAL_FIELD,
	/* Until JDK 22, except NMETHOD_METADATA_OFFSET, which lasted until JDK 24. */
	BLOB_CODE_BEGIN = FIRST_OPTIONAL_FIELD,
	NMETHOD_SCOPES_BEGIN,
	NMETHOD_PCS_END_OFFSET,
	NMETHOD_DEOPT_BEGIN,
	NMETHOD_DEOPT_MH_BEGIN,
	NMETHOD_METADATA_OFFSET,
	/* From JDK 23. */
	BLOB_CODE_OFFSET,
	BLOB_DATA_OFFSET,
	NMETHOD_IMMUTABLE_DATA,
	NMETHOD_IMMUTABLE_SIZE,
	NMETHOD_SCOPES_OFFSET,
	NMETHOD_DEOPT_OFFSET,
	NMETHOD_DEOPT_MH_OFFSET,
	/* From JDK 25. */
	BLOB_MUTABLE_DATA,
	BLOB_RELOCATION_SIZE,
	/* For the count of unloaded classes. */
	VM_COUNTERS,
	COUNTERS_FIRST_OFFSET,
	COUNTERS_COUNT,
	COUNTER_SIZE,
	COUNTER_NAME_OFFSET,
	COUNTER_DATA_OFFSET,
	/* For the count of garbage collections. */
	VM_HEAP,
	HEAP_COLLECTION_COUNT,
	VM_SHENANDOAH_REGION_SIZE,
	/* For whether a class can be unloaded. */
	KLASS_SUPER,
	KLASS_POOL,
	VM_KLASS_BASE,
	VM_KLASS_SHIFT,
	KLASS_LOADER_DATA,
	LOADER_OBJECT,
	LOADER_IS_FOR_HIDDEN_CLASS,
	/* For PreserveFramePointer. */
	VM_FLAGS,
	VM_FLAG_COUNT,
	FLAG_NAME,
	FLAG_ADDRESS,
	SIZEOF_FLAG,
	/* For thread names. */
	VM_THREADS,
	VM_REFERENCE_BASE,
	VM_REFERENCE_SHIFT,
	THREADS_COUNT,
	THREADS_DATA,
	THREAD_OBJECT,
	THREAD_STACK_BASE,
	THREAD_STACK_SIZE,
	HOTSPOT_FIELD_COUNT,
};

struct hotspot_layout {
	struct field_layout {
		uint64_t offset; /* the address of a static field, or the size of a type */
		uint8_t size;	 /* 0 if the JVM lacks the field */
	} fields[HOTSPOT_FIELD_COUNT];
};

constexpr size_t HOTSPOT_SYMBOL_COUNT = 11;

/* The ELF addresses of the gHotSpotVM* symbols; 0 for a missing one. */
struct hotspot_symbols {
	uint64_t addresses[HOTSPOT_SYMBOL_COUNT];
	bool is_32_bit;
};

/* A failed read returns zeros and sets `failed`, which stays set. */
struct vm_reader {
	struct remote_reader *remote;
	const struct hotspot_layout *layout;
	bool failed;
	struct page_copies *pages; /* nullptr unless the memory is immutable */
};

constexpr size_t MAX_OBJECT_SIZE = 512;

/* A copy of the start of a structure, so that its fields take one read. */
struct vm_object {
	const struct hotspot_layout *layout;
	uint64_t address;
	uint8_t bytes[MAX_OBJECT_SIZE];
};

constexpr size_t VM_STRING_SIZE = 64;

struct vm_string {
	char text[VM_STRING_SIZE];
};

void hotspot_symbols_find(const struct elf_file *elf, struct hotspot_symbols *out);
/*
 * Returns nullptr, or the name of the first required symbol or field that is missing. Even then,
 * `out` has the fields that were found.
 */
const char *hotspot_layout_read(struct remote_reader *remote, const struct hotspot_symbols *symbols,
				uint64_t bias, struct hotspot_layout *out);

void vm_read_bytes(struct vm_reader *reader, uint64_t address, size_t size, void *out);
/* Reads an unsigned integer of up to 8 bytes. */
uint64_t vm_read_integer(struct vm_reader *reader, uint64_t address, size_t size);
/* `object` is 0 for a static field. A field that the JVM lacks is 0. */
uint64_t vm_read_field(struct vm_reader *reader, uint64_t object, enum hotspot_field field);
/* Reads a C string, truncated to fit. */
struct vm_string vm_read_string(struct vm_reader *reader, uint64_t address);
/* Appends the text of the Symbol at `address` to `out`, as UTF-8. */
void vm_read_symbol(struct vm_reader *reader, uint64_t address, struct buffer *out);
/* Copies `size` bytes, or MAX_OBJECT_SIZE if that is less. */
void vm_read_object(struct vm_reader *reader, uint64_t address, size_t size, struct vm_object *out);
/* A field that the JVM lacks, or that was not copied, is 0. */
uint64_t vm_object_get(const struct vm_object *object, enum hotspot_field field);

/* Decodes HotSpot's UNSIGNED5. From JDK 20, that encoding `excludes_zero` bytes. */
uint32_t hotspot_decode_unsigned5(struct reader *reader, bool excludes_zero);

static inline bool layout_has_field(const struct hotspot_layout *layout, enum hotspot_field field)
{
	return layout->fields[field].size;
}

static inline uint64_t layout_get_offset(const struct hotspot_layout *layout,
					 enum hotspot_field field)
{
	return layout->fields[field].offset;
}
