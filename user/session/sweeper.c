#include "session/sweeper.h"

static void run_sweep(struct job *job)
{
	struct sweeper *sweeper = container_of(job, struct sweeper, job);

	sweeper->has_succeeded = programs_sweep_waits(sweeper->programs, sweeper->age_ns);
}

static void finish_sweep(struct job *job)
{
	struct sweeper *sweeper = container_of(job, struct sweeper, job);

	sweeper->is_running = false;
	sweeper->is_incomplete = !sweeper->has_succeeded;
	if (sweeper->has_succeeded)
		sweeper->swept_until_ns = sweeper->started_ns - sweeper->age_ns;
}

void sweeper_start(struct sweeper *sweeper, uint64_t age_ns)
{
	if (sweeper->is_running)
		return;
	sweeper->job = (struct job){.run = run_sweep, .done = finish_sweep};
	sweeper->is_running = true;
	sweeper->is_incomplete = false;
	sweeper->age_ns = age_ns;
	sweeper->started_ns = clock_get_time_ns();
	io_worker_pool_submit(sweeper->io_worker_pool, &sweeper->job);
	io_worker_pool_start(sweeper->io_worker_pool);
}
