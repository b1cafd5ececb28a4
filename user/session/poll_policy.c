#include "session/poll_policy.h"

#include "base/clock.h"

/* A newly mapped library is opened after at most this long. A filling ring shortens the wait. */
constexpr uint64_t DEFAULT_INTERVAL_NS = 100 * NS_PER_MS;
/* A new program is about to map its libraries, which may be deleted soon after. */
constexpr uint64_t NEW_PROGRAM_INTERVAL_NS = 3 * NS_PER_MS;
constexpr uint64_t MIN_SAMPLES_PER_POLL = 40;

struct poll_policy poll_policy_create(uint64_t frequency)
{
	return (struct poll_policy){
		.interval_ns = NEW_PROGRAM_INTERVAL_NS,
		.max_interval_ns =
			MAX(DEFAULT_INTERVAL_NS, MIN_SAMPLES_PER_POLL * NS_PER_SECOND / frequency),
	};
}

void poll_policy_update(struct poll_policy *policy, const struct batch_summary *batch,
			uint64_t watermark_ns)
{
	if (batch->has_new_program || !policy->last_poll_ns)
		policy->new_program_ns = watermark_ns;
	if (batch->needs_regular_polls)
		policy->new_runtime_ns = watermark_ns;

	/* By elapsed time, so that the polls that follow I/O jobs do not lengthen it. */
	uint64_t interval_ns = 3 * (watermark_ns - policy->new_program_ns);

	/* A JVM's compiled code has no names until it has started and BPF has its settings. */
	if (policy->new_runtime_ns)
		interval_ns = MIN(interval_ns, (watermark_ns - policy->new_runtime_ns) / 4);
	policy->interval_ns =
		MIN(MAX(interval_ns, NEW_PROGRAM_INTERVAL_NS), policy->max_interval_ns);
	if (!policy->last_poll_ns || !batch->has_samples || batch->has_deferred_samples ||
	    batch->has_changed_settings)
		policy->steady_since_ns = watermark_ns;
	policy->last_poll_ns = watermark_ns;
	policy->needs_regular_polls |= batch->needs_regular_polls;
}

bool poll_policy_can_skip(const struct poll_policy *policy, uint64_t now_ns)
{
	uint64_t steady_ns = policy->last_poll_ns - policy->steady_since_ns;

	return !policy->needs_regular_polls && now_ns - policy->last_poll_ns < steady_ns / 2;
}
