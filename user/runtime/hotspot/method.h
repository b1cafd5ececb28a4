/* A Java method's name, source file and line table, copied out of the JVM. */
#pragma once

#include "base/hash.h"
#include "process/code_owner.h"
#include "runtime/hotspot/vm.h"

/* Immutable and reference counted, so all threads share it. Destroying `owner` drops a reference.
 */
struct java_method {
	struct code_owner owner; /* of interpreted frames, whose address is a bytecode index */
	_Atomic uint32_t reference_count;
	uint32_t bytecode_size;
	uint64_t bytecode_address;
	uint64_t pool_cache; /* its interpreted frames point to it; redefinition changes it */
	uint64_t pool;
	uint32_t class_name_size; /* the start of `name` */
	uint64_t header_hash;	  /* of its ConstMethod */
	uint64_t content_hash;	  /* of the name, the file and the lines */
	char *name;		  /* java.util.HashMap.get */
	char *file;		  /* java/util/HashMap.java; empty if unknown */
	bool is_permanent;	  /* its class can never be unloaded */
	uint32_t line_count;
	struct java_line {
		uint16_t bytecode_index;
		uint16_t line;
	} *lines;
};

constexpr unsigned RECENT_CLASS_BITS = 11;

/* The methods that were read before, by address. For one I/O worker at a time. */
struct method_table {
	struct method_table_entry *entries;
	/* By a hash of its pool_cache, a method of a permanent class, or nullptr. */
	struct java_method *recent_classes[1 << RECENT_CLASS_BITS];
	uint64_t batch_number; /* within a batch, a permanent method is verified only once */
	size_t memory_size;
	size_t retained_size; /* after the last trim */
};

constexpr int32_t UNKNOWN_BYTECODE_INDEX = -2;

/* A method and a position in it. An index of -1 stands for its entry. */
struct java_location {
	const struct java_method *method;
	int32_t bytecode_index;
};

/* Returns a new reference to the Method that is now at `address`, or nullptr if there is none. */
struct java_method *method_table_read(struct method_table *table, const struct hotspot_vm *vm,
				      struct remote_reader *remote, uint64_t address);
/* Frees the methods that only `table` refers to, if it has grown enough. */
void method_table_trim(struct method_table *table);
void method_table_deinit(struct method_table *table);
void java_method_drop(struct java_method *method); /* takes nullptr */

/* On the output thread. `locations` is outermost first; all but the first are inlined. */
struct frame java_frame_describe(const struct java_location *locations, size_t count,
				 struct naming *naming);
/* On the output thread. Describes generated code that is no Java method. */
struct frame java_frame_describe_stub(const char *name, struct naming *naming);
