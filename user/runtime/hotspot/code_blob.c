#include "runtime/hotspot/code_blob.h"

#include <fnmatch.h>

constexpr size_t MAX_BLOB_SIZE = 256 << 20;
constexpr size_t MAX_DEBUG_INFO_SIZE = 8 << 20;
constexpr size_t MAX_FRAME_WORDS = 1 << 17;
constexpr size_t MAX_SEGMENT_HOPS = 1 << 14;
constexpr size_t MAX_SCOPES = 1 << 17;
constexpr size_t MAX_METADATA_INDEX = 1 << 16;
constexpr unsigned MAX_INLINE_DEPTH = 256;
constexpr uint8_t FREE_SEGMENT = 0xff;

/* Where an nmethod's debug information is in the JVM. */
struct debug_info_ranges {
	uint64_t positions_start, positions_end;
	uint64_t scopes_start, scopes_end;
	uint64_t metadata;
};

struct scope_decoder {
	const struct hotspot_vm *vm;
	struct vm_reader *reader;
	struct method_table *methods;
	struct code_blob *blob;
	uint64_t metadata;
	struct reader scopes;
	size_t stateless_scope_count;	    /* those without local variables */
	struct intern_table scope_offsets;  /* the id of a scope's offset is its index */
	struct intern_table metadata_slots; /* the id of a metadata index is its method's index */
};

void code_blob_destroy(struct code_blob *blob)
{
	if (!blob)
		return;
	vector_for_each(method, &blob->methods)
		java_method_drop(*method);
	vector_deinit(&blob->methods);
	vector_deinit(&blob->scopes);
	vector_deinit(&blob->positions);
	buffer_release(&blob->code);
	free(blob->stub_name);
	free(blob);
}

size_t code_blob_get_memory(const struct code_blob *blob)
{
	return sizeof(*blob) + blob->code.capacity + blob->methods.capacity * sizeof(void *) +
	       blob->scopes.capacity * sizeof(*blob->scopes.items) +
	       blob->positions.capacity * sizeof(*blob->positions.items);
}

const struct blob_position *code_blob_find_position(const struct code_blob *blob, uint64_t address)
{
	size_t low = 0, high = blob->positions.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (blob->code_start + blob->positions.items[middle].offset < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low < blob->positions.count ? &blob->positions.items[low] : nullptr;
}

static struct frame describe_frame(struct code_owner *owner, uint64_t index, struct naming *naming)
{
	const struct code_blob *blob = container_of(owner, struct code_blob, owner);
	struct java_location locations[MAX_INLINE_DEPTH];
	size_t first = MAX_INLINE_DEPTH;

	if (blob->stub_name)
		return java_frame_describe_stub(blob->stub_name, naming);
	do {
		const struct blob_scope *scope = &blob->scopes.items[index];

		locations[--first] = (struct java_location){blob->methods.items[scope->method],
							    scope->bytecode_index};
		index = scope->caller;
	} while (index && first);
	return java_frame_describe(locations + first, MAX_INLINE_DEPTH - first, naming);
}

static void destroy_owner(struct code_owner *owner, struct naming *naming)
{
	code_blob_destroy(container_of(owner, struct code_blob, owner));
}

/* A segment's byte in the map is how many segments to go back towards the start of its block. */
static uint64_t find_blob_start(const struct hotspot_vm *vm, struct vm_reader *reader,
				uint64_t address)
{
	const struct code_heap *heap = vm->heaps;

	while (heap < vm->heaps + vm->heap_count && (address < heap->start || address >= heap->end))
		heap++;
	if (heap == vm->heaps + vm->heap_count)
		return 0;

	uint64_t segment = (address - heap->start) >> heap->segment_shift;

	for (size_t i = 0; i < MAX_SEGMENT_HOPS; i++) {
		uint8_t distance = vm_read_integer(reader, heap->segment_map + segment, 1);

		if (reader->failed || distance == FREE_SEGMENT || distance > segment)
			break;
		if (!distance)
			return heap->start + (segment << heap->segment_shift) +
			       layout_get_offset(&vm->layout, SIZEOF_BLOCK);
		segment -= distance;
	}
	return 0;
}

/* Reads a blob's header and the HeapBlock before it at once. Returns false if it is free. */
static bool read_header(struct vm_reader *reader, uint64_t start, struct vm_object *header)
{
	uint64_t block_size = layout_get_offset(reader->layout, SIZEOF_BLOCK);

	if (block_size >= MAX_OBJECT_SIZE)
		return false;
	vm_read_object(reader, start - block_size,
		       block_size + layout_get_offset(reader->layout, SIZEOF_NMETHOD), header);

	bool is_used = vm_object_get(header, BLOCK_IS_USED);

	memmove(header->bytes, header->bytes + block_size, MAX_OBJECT_SIZE - block_size);
	header->address = start;
	return is_used;
}

/* Returns 0 for an nmethod that is not installed yet, or whose classes are gone (JDK 17). */
static uint64_t get_identity(const struct vm_object *header, bool is_nmethod)
{
	constexpr uint8_t LAST_EXECUTABLE_STATE = 2;
	uint64_t fields[] = {vm_object_get(header, BLOB_NAME), vm_object_get(header, BLOB_SIZE),
			     is_nmethod ? vm_object_get(header, NMETHOD_COMPILE_ID) : 0};

	if (is_nmethod && vm_object_get(header, NMETHOD_STATE) > LAST_EXECUTABLE_STATE)
		return 0;
	return XXH3_64bits(fields, sizeof(fields)) | 1;
}

uint64_t code_blob_read_identity(const struct hotspot_vm *vm, struct remote_reader *remote,
				 uint64_t start, bool is_nmethod)
{
	struct vm_reader reader = {remote, &vm->layout};
	struct vm_object header;

	return read_header(&reader, start, &header) ? get_identity(&header, is_nmethod) : 0;
}

static struct debug_info_ranges locate_debug_info(const struct vm_object *header)
{
	uint64_t positions = vm_object_get(header, NMETHOD_PCS_OFFSET);
	uint64_t metadata = header->address + vm_object_get(header, NMETHOD_METADATA_OFFSET);

	if (layout_has_field(header->layout, BLOB_CODE_BEGIN))
		return (struct debug_info_ranges){
			.positions_start = header->address + positions,
			.positions_end =
				header->address + vm_object_get(header, NMETHOD_PCS_END_OFFSET),
			.scopes_start = vm_object_get(header, NMETHOD_SCOPES_BEGIN),
			.scopes_end = header->address + positions,
			.metadata = metadata,
		};

	uint64_t data = vm_object_get(header, NMETHOD_IMMUTABLE_DATA);
	uint64_t scopes = data + vm_object_get(header, NMETHOD_SCOPES_OFFSET);

	return (struct debug_info_ranges){
		.positions_start = data + positions,
		.positions_end = scopes,
		.scopes_start = scopes,
		.scopes_end = data + vm_object_get(header, NMETHOD_IMMUTABLE_SIZE),
		.metadata = layout_has_field(header->layout, BLOB_MUTABLE_DATA) ?
				    vm_object_get(header, BLOB_MUTABLE_DATA) +
					    vm_object_get(header, BLOB_RELOCATION_SIZE) :
				    metadata + vm_object_get(header, BLOB_DATA_OFFSET),
	};
}

static struct reader read_range(struct vm_reader *reader, uint64_t start, uint64_t end,
				struct buffer *storage)
{
	reader->failed |= end - start > MAX_DEBUG_INFO_SIZE;
	if (!reader->failed)
		vm_read_bytes(reader, start, end - start, buffer_extend(storage, end - start));
	return reader_make(storage->data, storage->size);
}

static void add_method(struct scope_decoder *decoder, uint64_t address)
{
	struct vm_reader *reader = decoder->reader;
	struct java_method *method =
		reader->failed ?
			nullptr :
			method_table_read(decoder->methods, decoder->vm, reader->remote, address);

	reader->failed |= !method;
	vector_push(&decoder->blob->methods, method);
}

/* Returns the index of the method in slot `metadata_index`, which counts from 1. */
static uint32_t decode_method(struct scope_decoder *decoder, uint32_t metadata_index)
{
	uint32_t index = intern_add(&decoder->metadata_slots, &metadata_index, sizeof(uint32_t));
	uint64_t slot = decoder->metadata + (metadata_index - 1) * sizeof(slot);

	decoder->reader->failed |= metadata_index - 1 >= MAX_METADATA_INDEX;
	if (index == decoder->blob->methods.count)
		add_method(decoder, vm_read_integer(decoder->reader, slot, sizeof(slot)));
	return index;
}

/* Returns the index of the scope at `offset`, or 0 if `offset` is 0 or decoding fails. */
static uint32_t decode_scope(struct scope_decoder *decoder, uint32_t offset, unsigned depth)
{
	uint32_t index = intern_find(&decoder->scope_offsets, &offset, sizeof(offset));
	struct reader stream = decoder->scopes;

	if (index || !offset)
		return index;
	reader_read_bytes(&stream, offset);

	uint32_t caller_offset = hotspot_vm_decode_integer(decoder->vm, &stream);
	uint32_t metadata_index = hotspot_vm_decode_integer(decoder->vm, &stream);
	struct blob_scope scope = {
		.bytecode_index = (int32_t)(hotspot_vm_decode_integer(decoder->vm, &stream) - 1)};

	decoder->stateless_scope_count += !hotspot_vm_decode_integer(decoder->vm, &stream);
	decoder->reader->failed |= stream.failed || depth == MAX_INLINE_DEPTH ||
				   decoder->blob->scopes.count >= MAX_SCOPES;
	if (decoder->reader->failed)
		return 0;
	scope.caller = decode_scope(decoder, caller_offset, depth + 1);
	scope.method = decode_method(decoder, metadata_index);
	vector_push(&decoder->blob->scopes, scope);
	return intern_add(&decoder->scope_offsets, &offset, sizeof(offset));
}

static uint32_t get_position_field(struct reader entry, const struct hotspot_layout *layout,
				   enum hotspot_field field)
{
	reader_read_bytes(&entry, layout_get_offset(layout, field));
	return reader_read_u32(&entry);
}

/* Decodes the PcDesc array. Its sentinels have no scope. */
static void read_positions(struct scope_decoder *decoder, const struct vm_object *header)
{
	scoped(buffer) struct buffer position_bytes = {}, scope_bytes = {};
	struct debug_info_ranges ranges = locate_debug_info(header);
	struct vm_reader *reader = decoder->reader;
	struct reader positions =
		read_range(reader, ranges.positions_start, ranges.positions_end, &position_bytes);
	uint64_t stride = MAX(layout_get_offset(header->layout, SIZEOF_PC), 1);

	decoder->scopes = read_range(reader, ranges.scopes_start, ranges.scopes_end, &scope_bytes);
	decoder->metadata = ranges.metadata;
	while (reader_get_remaining(&positions) >= stride && !reader->failed) {
		struct reader entry = reader_read_slice(&positions, stride);
		struct blob_position position = {
			get_position_field(entry, header->layout, PC_OFFSET),
			decode_scope(decoder, get_position_field(entry, header->layout, PC_SCOPE),
				     0),
		};

		if (position.scope)
			vector_push(&decoder->blob->positions, position);
	}
	intern_table_release(&decoder->scope_offsets);
	intern_table_release(&decoder->metadata_slots);
}

static void read_nmethod(struct scope_decoder *decoder, const struct vm_object *header)
{
	struct code_blob *blob = decoder->blob;

	add_method(decoder, vm_object_get(header, NMETHOD_METHOD));
	vector_push(&blob->scopes, (struct blob_scope){.bytecode_index = UNKNOWN_BYTECODE_INDEX});
	if (blob->kind == BLOB_NATIVE_WRAPPER)
		return;
	blob->stubs_start = blob->start + vm_object_get(header, NMETHOD_STUB_OFFSET);
	blob->original_pc_offset = (int32_t)vm_object_get(header, NMETHOD_ORIGINAL_PC);
	for (size_t i = 0; i < ARRAY_SIZE(blob->deopt_handlers); i++)
		blob->deopt_handlers[i] =
			layout_has_field(header->layout, BLOB_CODE_BEGIN) ?
				vm_object_get(header, NMETHOD_DEOPT_BEGIN + i) :
				blob->start + vm_object_get(header, NMETHOD_DEOPT_OFFSET + i);
	read_positions(decoder, header);
	/* With -XX:+DebugNonSafepoints, all code has a position, and most scopes have no state. */
	if (blob->positions.count && 3 * decoder->stateless_scope_count < blob->scopes.count)
		read_range(decoder->reader, blob->code_start, blob->stubs_start, &blob->code);
}

/*
 * A block that is being reallocated still has the header of its previous nmethod, whose methods may
 * have been unloaded. No method points to that nmethod.
 */
static bool has_live_methods(struct vm_reader reader, const struct code_blob *blob,
			     const struct vm_object *header)
{
	vector_for_each(method, &blob->methods)
		if (!(*method)->is_permanent)
			return vm_read_field(&reader, vm_object_get(header, NMETHOD_METHOD),
					     METHOD_CODE) == blob->start;
	return true;
}

static enum blob_kind classify_blob(const char *name)
{
	if (strcmp(name, "nmethod") == 0)
		return BLOB_COMPILED;
	if (strcmp(name, "native nmethod") == 0)
		return BLOB_NATIVE_WRAPPER;
	if (strstr(name, "slow_subtype_check"))
		return BLOB_SUBTYPE_CHECK;
	if (!fnmatch("upcall_stub*", name, 0))
		return BLOB_UPCALL;
	if (strcmp(name, "vtable chunks") == 0 || !fnmatch("* adapters", name, 0))
		return BLOB_FRAMELESS;
	return !fnmatch("StubRoutines*continuation*", name, 0) ? BLOB_CONTINUATION : BLOB_STUB;
}

static struct code_blob *create_blob(const struct vm_object *header, const char *name)
{
	struct code_blob *blob = NEW(struct code_blob);
	uint64_t prologue_size = vm_object_get(header, BLOB_FRAME_COMPLETE);
	uint64_t frame_words = vm_object_get(header, BLOB_FRAME_SIZE);

	blob->owner =
		(struct code_owner){describe_frame, destroy_owner, code_owner_allocate_serial()};
	blob->kind = classify_blob(name);
	blob->start = header->address;
	blob->end = blob->start + vm_object_get(header, BLOB_SIZE);
	blob->identity = get_identity(header, code_blob_is_nmethod(blob));
	blob->captured_identity = (struct hotspot_blob_identity){
		vm_object_get(header, BLOB_NAME), vm_object_get(header, NMETHOD_COMPILE_ID)};
	blob->code_start = vm_object_get(header, BLOB_CODE_BEGIN) ?:
				   blob->start + vm_object_get(header, BLOB_CODE_OFFSET);
	/* Both are -1 if unknown. */
	blob->prologue_end = prologue_size <= INT16_MAX ? blob->code_start + prologue_size : 0;
	blob->frame_size = frame_words <= MAX_FRAME_WORDS ? frame_words * sizeof(uint64_t) : 0;
	if (!code_blob_is_nmethod(blob))
		blob->stub_name = alloc_string(name);
	return blob;
}

struct code_blob *code_blob_read(const struct hotspot_vm *vm, struct remote_reader *remote,
				 struct method_table *methods, uint64_t address)
{
	struct vm_reader reader = {remote, &vm->layout};
	uint64_t start = find_blob_start(vm, &reader, address);
	struct vm_object header;

	if (!start || !read_header(&reader, start, &header))
		return nullptr;

	struct vm_string name = vm_read_string(&reader, vm_object_get(&header, BLOB_NAME));
	struct code_blob *blob = create_blob(&header, name.text);
	bool is_nmethod = code_blob_is_nmethod(blob);

	reader.failed |= !*name.text || !blob->identity || address < start ||
			 address >= blob->end || blob->end - start > MAX_BLOB_SIZE;
	if (is_nmethod && !reader.failed)
		read_nmethod(&(struct scope_decoder){vm, &reader, methods, blob}, &header);
	blob->has_live_methods = !reader.failed && has_live_methods(reader, blob, &header);
	/* The JVM may have freed it during these reads. */
	if (!reader.failed &&
	    code_blob_read_identity(vm, remote, start, is_nmethod) == blob->identity)
		return blob;
	code_blob_destroy(blob);
	return nullptr;
}
