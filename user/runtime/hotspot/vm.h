/* The facts about one JVM that do not change once it has started. Read on an I/O worker. */
#pragma once

#include "abi/hotspot.h"
#include "runtime/hotspot/layout.h"

struct hotspot_vm {
	struct hotspot_layout layout;
	const struct arch *arch; /* hotspot_vm_read() leaves it to its caller */
	uint32_t version;	 /* 17 for JDK 17 */
	uint64_t code_start;
	uint64_t code_end;
	uint64_t interpreter_start;
	uint64_t interpreter_end;
	uint64_t call_stub_return; /* where a Java method returns to native code */
	/* The address of the count of garbage collections; 0 if the collector keeps none. */
	uint64_t collection_counter;
	/* Those of the counts of unloaded classes, or with -XX:-UsePerfData of collections. */
	uint64_t epoch_counters[HOTSPOT_EPOCH_COUNTER_COUNT];
	bool preserves_frame_pointer; /* read only with VM_UNSUPPORTED */
	size_t heap_count;
	struct code_heap {
		uint64_t start;
		uint64_t end;
		uint64_t segment_map;
		uint8_t segment_shift;
	} heaps[MAX_CODE_HEAPS]; /* ascending */
};

enum vm_status : uint8_t {
	VM_STARTING, /* it has not started its threads yet */
	VM_UNREADABLE,
	VM_READY,
	VM_UNSUPPORTED,
};

/* With VM_UNSUPPORTED, sets `missing_name` as hotspot_layout_read() returns it. */
enum vm_status hotspot_vm_read(struct remote_reader *remote, const struct hotspot_symbols *symbols,
			       uint64_t bias, struct hotspot_vm *out, const char **missing_name);
struct hotspot_settings hotspot_vm_get_settings(const struct hotspot_vm *vm);

constexpr uint64_t UNKNOWN_EPOCH = UINT64_MAX; /* equals no sample's epoch */

/* Returns the value that BPF would now store in hotspot_sample.epoch, or UNKNOWN_EPOCH. */
uint64_t hotspot_vm_read_epoch(const struct hotspot_vm *vm, struct vm_reader *reader);
/* Returns false only if the JVM is known to have freed no compiled code since it started. */
bool hotspot_vm_may_have_freed_code(const struct hotspot_vm *vm, struct vm_reader *reader);

static inline bool hotspot_vm_contains_code(const struct hotspot_vm *vm, uint64_t address)
{
	return address >= vm->code_start && address < vm->code_end;
}

static inline bool hotspot_vm_is_interpreter(const struct hotspot_vm *vm, uint64_t address)
{
	return address >= vm->interpreter_start && address < vm->interpreter_end;
}

static inline uint32_t hotspot_vm_decode_integer(const struct hotspot_vm *vm, struct reader *reader)
{
	return hotspot_decode_unsigned5(reader, vm->version >= 20);
}
