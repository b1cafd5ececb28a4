#include "session/duty_cycle.h"

#include <stdlib.h>

static void randomize_offset(struct duty *duty)
{
	uint64_t random;

	arc4random_buf(&random, sizeof(random));
	duty->offset_ns = random % (duty->cycle_ns - duty->on_ns + 1);
}

struct duty duty_begin(uint64_t on_ns, uint64_t cycle_ns, uint64_t now_ns)
{
	struct duty duty = {on_ns, cycle_ns, now_ns};

	randomize_offset(&duty);
	return duty;
}

bool duty_is_on(struct duty *duty, uint64_t now_ns, uint64_t *change_ns)
{
	*change_ns = UINT64_MAX;
	if (!duty->on_ns)
		return true;
	while (now_ns >= duty->cycle_start_ns + duty->offset_ns + duty->on_ns) {
		duty->cycle_start_ns += duty->cycle_ns;
		randomize_offset(duty);
	}

	uint64_t start_ns = duty->cycle_start_ns + duty->offset_ns;

	*change_ns = now_ns < start_ns ? start_ns : start_ns + duty->on_ns;
	return now_ns >= start_ns;
}
