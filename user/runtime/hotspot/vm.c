#include "runtime/hotspot/vm.h"

constexpr size_t MAX_COUNTERS = 1024;
constexpr size_t MAX_FLAGS = 4096;
constexpr uint8_t MAX_SEGMENT_SHIFT = 16;

static int compare_heaps(const void *left_pointer, const void *right_pointer)
{
	const struct code_heap *left = left_pointer, *right = right_pointer;

	return COMPARE(left->start, right->start);
}

static void read_code_heaps(struct vm_reader *reader, struct hotspot_vm *vm)
{
	uint64_t array = vm_read_field(reader, 0, VM_CODE_HEAPS);
	uint64_t length = vm_read_field(reader, array, ARRAY_LENGTH);
	uint64_t data = vm_read_field(reader, array, ARRAY_DATA);

	vm->heap_count = MIN(length, MAX_CODE_HEAPS);
	for (size_t i = 0; i < vm->heap_count; i++) {
		uint64_t heap = vm_read_integer(reader, data + i * sizeof(heap), sizeof(heap));
		uint64_t memory = heap + layout_get_offset(&vm->layout, HEAP_MEMORY);
		uint64_t map = heap + layout_get_offset(&vm->layout, HEAP_SEGMENT_MAP);

		vm->heaps[i] = (struct code_heap){
			.start = vm_read_field(reader, memory, SPACE_START),
			.end = vm_read_field(reader, memory, SPACE_END),
			.segment_map = vm_read_field(reader, map, SPACE_START),
			.segment_shift = vm_read_field(reader, heap, HEAP_SEGMENT_SHIFT),
		};
		reader->failed |= vm->heaps[i].segment_shift > MAX_SEGMENT_SHIFT;
	}
	qsort(vm->heaps, vm->heap_count, sizeof(*vm->heaps), compare_heaps);
}

/* The counters are those that jstat shows. A failure here leaves them 0. */
static void find_unload_counters(struct vm_reader reader, struct hotspot_vm *vm)
{
	static const char *const names[] = {"java.cls.unloadedClasses",
					    "java.cls.sharedUnloadedClasses"};
	uint64_t prologue = vm_read_field(&reader, 0, VM_COUNTERS);
	uint64_t address = prologue + vm_read_field(&reader, prologue, COUNTERS_FIRST_OFFSET);
	uint64_t count = vm_read_field(&reader, prologue, COUNTERS_COUNT);
	uint64_t *counters = vm->epoch_counters;

	for (size_t i = 0; i < MIN(count, MAX_COUNTERS) && !(counters[0] && counters[1]); i++) {
		struct vm_object entry;

		vm_read_object(&reader, address, 4 * sizeof(uint64_t), &entry);

		struct vm_string name = vm_read_string(
			&reader, address + vm_object_get(&entry, COUNTER_NAME_OFFSET));

		for (size_t j = 0; j < ARRAY_SIZE(names); j++)
			if (strcmp(name.text, names[j]) == 0)
				counters[j] = address + vm_object_get(&entry, COUNTER_DATA_OFFSET);
		address += vm_object_get(&entry, COUNTER_SIZE);
	}
}

/* Shenandoah does not count its concurrent cycles in every release. */
static uint64_t find_collection_counter(struct vm_reader reader)
{
	uint64_t heap = vm_read_field(&reader, 0, VM_HEAP);

	if (!heap || !layout_has_field(reader.layout, HEAP_COLLECTION_COUNT) ||
	    vm_read_field(&reader, 0, VM_SHENANDOAH_REGION_SIZE))
		return 0;
	return heap + layout_get_offset(reader.layout, HEAP_COLLECTION_COUNT);
}

/* Returns false also if the JVM has no such flag. */
static bool read_boolean_flag(struct vm_reader reader, const char *name)
{
	uint64_t flag = vm_read_field(&reader, 0, VM_FLAGS);
	uint64_t count = vm_read_field(&reader, 0, VM_FLAG_COUNT);

	for (size_t i = 0; i < MIN(count, MAX_FLAGS) && !reader.failed; i++) {
		if (strcmp(vm_read_string(&reader, vm_read_field(&reader, flag, FLAG_NAME)).text,
			   name) == 0)
			return vm_read_integer(&reader, vm_read_field(&reader, flag, FLAG_ADDRESS),
					       1);
		flag += layout_get_offset(reader.layout, SIZEOF_FLAG);
	}
	return false;
}

/* The interpreter's size is final only once it has been generated, before a second thread. */
static bool has_started_threads(struct vm_reader *reader)
{
	return !layout_has_field(reader->layout, VM_THREADS) ||
	       vm_read_field(reader, vm_read_field(reader, 0, VM_THREADS), THREADS_COUNT) > 1;
}

enum vm_status hotspot_vm_read(struct remote_reader *remote, const struct hotspot_symbols *symbols,
			       uint64_t bias, struct hotspot_vm *out, const char **missing_name)
{
	struct vm_reader reader = {remote, &out->layout};

	*out = (struct hotspot_vm){};
	*missing_name = hotspot_layout_read(remote, symbols, bias, &out->layout);
	/* A process that exits during the read also seems to lack fields. */
	if (symbols->addresses[0])
		vm_read_integer(&reader, symbols->addresses[0] + bias, sizeof(uint32_t));
	if (reader.failed)
		return VM_UNREADABLE;
	if (*missing_name) {
		out->preserves_frame_pointer = read_boolean_flag(reader, "PreserveFramePointer");
		return VM_UNSUPPORTED;
	}
	if (!has_started_threads(&reader))
		return VM_STARTING;

	uint64_t interpreter = vm_read_field(&reader, 0, VM_INTERPRETER);

	out->version = vm_read_field(&reader, 0, VM_MAJOR_VERSION);
	out->code_start = vm_read_field(&reader, 0, VM_CODE_START);
	out->code_end = vm_read_field(&reader, 0, VM_CODE_END);
	out->call_stub_return = vm_read_field(&reader, 0, VM_CALL_STUB_RETURN);
	out->interpreter_start = vm_read_field(&reader, interpreter, QUEUE_BUFFER);
	out->interpreter_end =
		out->interpreter_start + vm_read_field(&reader, interpreter, QUEUE_SIZE);
	read_code_heaps(&reader, out);
	if (reader.failed || !out->call_stub_return || !out->interpreter_start)
		return VM_STARTING;
	out->collection_counter = find_collection_counter(reader);
	find_unload_counters(reader, out);
	if (!out->epoch_counters[0])
		out->epoch_counters[0] = out->collection_counter;
	return VM_READY;
}

struct hotspot_settings hotspot_vm_get_settings(const struct hotspot_vm *vm)
{
	uint64_t block_size = layout_get_offset(&vm->layout, SIZEOF_BLOCK);
	struct hotspot_settings settings = {
		.code_start = vm->code_start,
		.code_size = vm->code_end - vm->code_start,
		.interpreter_offset = vm->interpreter_start - vm->code_start,
		.interpreter_size = vm->interpreter_end - vm->interpreter_start,
		.is_used_offset = layout_get_offset(&vm->layout, BLOCK_IS_USED),
		.name_offset = block_size + layout_get_offset(&vm->layout, BLOB_NAME),
		.compile_id_offset =
			block_size + layout_get_offset(&vm->layout, NMETHOD_COMPILE_ID),
		.epoch_counters = {vm->epoch_counters[0], vm->epoch_counters[1]},
	};

	for (size_t i = 0; i < MAX_CODE_HEAPS; i++)
		settings.heaps[i] = (struct hotspot_code_heap){
			i < vm->heap_count ? vm->heaps[i].start - vm->code_start : UINT32_MAX,
			vm->heaps[i].segment_shift, vm->heaps[i].segment_map};
	return settings;
}

uint64_t hotspot_vm_read_epoch(const struct hotspot_vm *vm, struct vm_reader *reader)
{
	uint32_t epoch = 0;

	for (size_t i = 0; i < ARRAY_SIZE(vm->epoch_counters); i++)
		if (vm->epoch_counters[i])
			epoch += vm_read_integer(reader, vm->epoch_counters[i], sizeof(epoch));
	return vm->epoch_counters[0] ? epoch : UNKNOWN_EPOCH;
}

/* From JDK 20, only the garbage collector frees compiled code. */
bool hotspot_vm_may_have_freed_code(const struct hotspot_vm *vm, struct vm_reader *reader)
{
	return vm->version < 20 || !vm->collection_counter ||
	       vm_read_integer(reader, vm->collection_counter, sizeof(uint32_t));
}
