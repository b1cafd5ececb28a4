/* The probe sites and records of `record --latency`. */
#pragma once

#include "abi/call_outcome.h"
#include "abi/record.h"

enum { MAX_TIMED_FUNCTIONS = 32 };

/* The role in a probe_cookie. One instruction can have several; they apply in this order. */
enum call_role : __u16 {
	ROLE_RETURN_SITE = 1 << 0, /* in a caller; it ends a call that left by a tail call */
	ROLE_ENTRY = 1 << 1,
	ROLE_RESTART = 1 << 2, /* a jump to the entry, which does not begin a new call */
	ROLE_TAIL_CALL = 1 << 3,
	ROLE_POSSIBLE_TAIL_CALL = 1 << 4, /* a conditional jump, or one that may be a switch */
	ROLE_RETURN = 1 << 5,
	ROLE_THROW = 1 << 6,
	ROLE_CATCH = 1 << 7,
	ROLE_LONGJMP = 1 << 8,
	ROLE_SPAN_BEGIN = 1 << 9,
	ROLE_SPAN_END = 1 << 10,
	ROLE_IN_GO = 1 << 11, /* a modifier: the stack is a goroutine's */
};

/* RECORD_CALL. head.weight is the duration, or for CALL_LOST the number of calls. */
struct call_record {
	struct sample_header head;
	__u32 function_index;
	enum call_outcome outcome;
	__u8 can_migrate; /* it is a goroutine's, or it began on another thread */
	__u16 padding;
};

/* RECORD_RETURN_SITE: a request to probe `address` with `role`. */
struct return_site_record {
	struct record_header header;
	__u64 address;
	__u32 tid;
	__u16 function_index;
	__u16 role;
};
