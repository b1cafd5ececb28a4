/* CRuby definitions shared by BPF and user space. */
#pragma once

#include <linux/types.h>

enum { RUBY_MAX_PATH_LENGTH = 4 };

/* Each offset but the last is that of a pointer to follow. The last is that of the value. */
struct ruby_field_path {
	__u8 length;
	__u8 offsets[RUBY_MAX_PATH_LENGTH];
};

/* What differs between minor versions. Unless noted, each is a byte offset. */
struct ruby_layout {
	__u8 control_frame_size;
	__u8 thread_context;
	__u8 body_code_location; /* followed by the line table's fields */
	__u8 body_local_iseq;
	__u8 embedded_text; /* in a string. If it is 16, the length is in the flags */
	__u8 singleton_bit; /* the index of FL_SINGLETON */
	/* Before 3.3, both paths lead to the first instance variable, which is usually that field.
	 */
	struct ruby_field_path class_name;
	struct ruby_field_path attached_object;
	/* The smallest offset of running_ec in a ractor: it varies with patch release and libc. */
	__u16 ractor_running_context;
};

/* The location of ruby_current_ec. */
struct ruby_tls_slot {
	__u16 dtv_offset; /* of the block's address in the dynamic thread vector; 0 if unknown */
	__u16 block_offset;
};

/* Part of a process's settings; all zero unless it runs a supported Ruby. */
struct ruby_settings {
	struct ruby_layout layout;
	struct ruby_tls_slot tls_slot; /* BPF searches for it until user space has confirmed one */
	__u16 tls_size;		       /* of the interpreter's block */
	__s16 dtv_pointer;	       /* its offset from the thread pointer */
	__u16 vm_objspace;	       /* 0 if garbage collection cannot be detected */
	__u16 objspace_gc_bit;	       /* the index of during_gc, from the start of the objspace */
	__u16 padding;
};

enum ruby_frame_flag {
	RUBY_FRAME_IS_ENTRY = 1,	/* the outermost frame of one native call of vm_exec() */
	RUBY_FRAME_HAS_METHOD_NAME = 2, /* a C function, or the block given to define_method */
	RUBY_FRAME_HAS_NAMES = 4,	/* a struct ruby_names follows */
	RUBY_FRAME_FLAGS = 7,
};

struct ruby_frame {
	__u64 iseq;	/* with enum ruby_frame_flag in the low bits; no address for a C function */
	__u64 method;	/* the method entry's address, or 0 */
	__u32 checksum; /* from ruby_compute_checksum() */
	__u32 position; /* the pc's distance from the first instruction, in bytes */
};

/* Copied at an iseq's first sample, since it may be freed before user space reads it. */
struct ruby_names {
	__u8 label_size, path_size;
	char label[78];
	char path[208];
};

enum { RUBY_NAMES_SLOT_COUNT = sizeof(struct ruby_names) / sizeof(struct ruby_frame) };

enum ruby_walk_status : __u8 { RUBY_COMPLETE, RUBY_TOO_DEEP, RUBY_UNREADABLE };

/* The payload of SECTION_RUBY. */
struct ruby_sample {
	__u64 tag; /* the innermost rb_vm_tag, which is on the native stack of the same fiber */
	__u64 vm;
	struct ruby_tls_slot tls_slot;
	enum ruby_walk_status status;
	__u8 is_collecting_garbage;
	__u8 padding[2];
	struct ruby_frame frames[]; /* leaf first; names take RUBY_NAMES_SLOT_COUNT elements */
};
