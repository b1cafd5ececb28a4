/*
 * As libjvm.so, it makes a process count as a HotSpot JVM with an unknown layout. Its tables
 * describe only the flags. Unless PRESERVES_FRAME_POINTER is defined, it exports no tables.
 */
#include <stddef.h>
#include <stdint.h>

const int toy_jvm_version = 1;

#ifdef PRESERVES_FRAME_POINTER
struct flag {
	const char *name;
	const bool *address;
};

struct field {
	const char *owner, *name, *type;
	uint64_t offset;
	const void *address;
};

struct type {
	const char *name;
	uint64_t size;
};

static const bool is_set = true, preserves_frame_pointer = PRESERVES_FRAME_POINTER;
static const struct flag *const flags = (const struct flag[]){
	{"UseCompiler", &is_set}, {"PreserveFramePointer", &preserves_frame_pointer}};
static const size_t flag_count = 2;

const struct field *gHotSpotVMStructs = (const struct field[]){
	{"Flag", "flags", .address = &flags},
	{"Flag", "numFlags", .address = &flag_count},
	{"Flag", "_name", .offset = offsetof(struct flag, name)},
	{"Flag", "_addr", .offset = offsetof(struct flag, address)},
	{},
};
const uint64_t gHotSpotVMStructEntryArrayStride = sizeof(struct field);
const uint64_t gHotSpotVMStructEntryTypeNameOffset = offsetof(struct field, owner);
const uint64_t gHotSpotVMStructEntryFieldNameOffset = offsetof(struct field, name);
const uint64_t gHotSpotVMStructEntryTypeStringOffset = offsetof(struct field, type);
const uint64_t gHotSpotVMStructEntryOffsetOffset = offsetof(struct field, offset);
const uint64_t gHotSpotVMStructEntryAddressOffset = offsetof(struct field, address);

const struct type *gHotSpotVMTypes = (const struct type[]){{"Flag", sizeof(struct flag)}, {}};
const uint64_t gHotSpotVMTypeEntryArrayStride = sizeof(struct type);
const uint64_t gHotSpotVMTypeEntryTypeNameOffset = offsetof(struct type, name);
const uint64_t gHotSpotVMTypeEntrySizeOffset = offsetof(struct type, size);
#endif
