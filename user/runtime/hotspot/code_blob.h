/* One allocation of the JVM's code cache, copied out with its decoded debug information. */
#pragma once

#include "runtime/hotspot/method.h"

enum blob_kind : uint8_t {
	BLOB_COMPILED,	     /* an nmethod from C1, C2 or JVMCI */
	BLOB_NATIVE_WRAPPER, /* an nmethod that calls a JNI method, or an intrinsic */
	BLOB_FRAMELESS,	     /* dispatch stubs and adapters */
	BLOB_CONTINUATION,   /* the stubs that mount virtual threads */
	BLOB_UPCALL,	     /* calls Java from a foreign function */
	BLOB_SUBTYPE_CHECK,  /* its caller pushes two words */
	BLOB_STUB,
};

/* A node of the tree of inlined calls. Scope 0 is the compiled method itself, with no line. */
struct blob_scope {
	uint32_t caller; /* the index of an earlier scope; 0 if there is no caller */
	uint32_t method; /* an index in `methods` */
	int32_t bytecode_index;
};

/* Immutable. Once a sample refers to it, it must be retired through `owner`. */
struct code_blob {
	struct code_owner owner; /* a frame's address is the index of its scope */
	enum blob_kind kind;
	uint64_t start; /* of its header */
	uint64_t end;
	uint64_t identity; /* tells it from other blobs at the same address */
	uint64_t code_start;
	uint64_t prologue_end; /* 0 if unknown */
	uint64_t stubs_start;  /* of a compiled method; otherwise 0 */
	uint64_t deopt_handlers[2];
	uint32_t frame_size; /* in bytes, with the return address; 0 if it has no fixed size */
	int32_t original_pc_offset;			/* from sp, in a deoptimized frame */
	struct hotspot_blob_identity captured_identity; /* as BPF reads it */
	/* Its methods are known not to have been unloaded when they were read. */
	bool has_live_methods;
	char *stub_name;    /* nullptr in an nmethod */
	struct buffer code; /* from code_start; empty unless control_flow.h needs it */
	VECTOR(struct java_method *) methods;
	VECTOR(struct blob_scope) scopes;
	VECTOR(struct blob_position {
		uint32_t offset; /* from code_start, ascending */
		uint32_t scope;
	}) positions;
};

/* These two run on an I/O worker. */

/* Returns the blob that now contains `address`, or nullptr if there is no complete one. */
struct code_blob *code_blob_read(const struct hotspot_vm *vm, struct remote_reader *remote,
				 struct method_table *methods, uint64_t address);
/* Returns the identity of the blob whose header is now at `start`, or 0 if it has been freed. */
uint64_t code_blob_read_identity(const struct hotspot_vm *vm, struct remote_reader *remote,
				 uint64_t start, bool is_nmethod);

void code_blob_destroy(struct code_blob *blob); /* takes nullptr */
size_t code_blob_get_memory(const struct code_blob *blob);
/* Returns the first position at or after `address`, or nullptr. */
const struct blob_position *code_blob_find_position(const struct code_blob *blob, uint64_t address);

static inline bool code_blob_is_nmethod(const struct code_blob *blob)
{
	return blob->kind <= BLOB_NATIVE_WRAPPER;
}

static inline bool code_blob_has_identity(const struct code_blob *blob,
					  struct hotspot_blob_identity identity)
{
	return identity.name == blob->captured_identity.name &&
	       (identity.compile_id == blob->captured_identity.compile_id ||
		!code_blob_is_nmethod(blob));
}
