/* How a timed call ended. */
#pragma once

#include <linux/types.h>

/* The numbers are stored in traces. From CALL_UNTIMED on, the duration is unknown. */
enum call_outcome : __u8 {
	CALL_RETURNED,
	CALL_UNWOUND, /* by an exception or longjmp */
	CALL_UNTIMED, /* its end was not observed */
	CALL_LOST,    /* a buffer was full */
	CALL_OUTCOME_COUNT,
};
