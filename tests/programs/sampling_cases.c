/* Workloads that a sampler with a fixed period or a stale stride measures wrongly. */
#include <inttypes.h>
#include <linux/bpf.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "burn.h"

enum { PAGE_BYTES = 4096, WORKER_COUNT = 8 };

static constexpr int64_t NS_PER_SECOND = 1'000'000'000;

static int64_t parameters[2];

static int64_t get_time_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static inline __attribute__((always_inline)) void spin_until(int64_t deadline_ns)
{
	while (get_time_ns() < deadline_ns)
		continue;
}

static KEPT void run_first_quarter(int64_t deadline_ns)
{
	spin_until(deadline_ns);
}

static KEPT void run_other_quarters(int64_t deadline_ns)
{
	spin_until(deadline_ns);
}

/*
 * Parameters: cycle_ns, duration_ns. Stays in phase with the clock. Prints the CPU time of each
 * function in ms, if cycles are long enough for preemption to make it differ from 1:3.
 */
static void cycle(void)
{
	int64_t cycle_ns = parameters[0];
	int64_t origin_ns = get_time_ns();
	bool is_measured = cycle_ns >= NS_PER_SECOND / 100;
	double cpu_ms[2] = {!is_measured, 3 * !is_measured};

	for (int64_t now = origin_ns; now < origin_ns + parameters[1]; now = get_time_ns()) {
		int64_t start_ns = now - (now - origin_ns) % cycle_ns;
		bool is_first = now < start_ns + cycle_ns / 4;
		double start_ms = is_measured ? thread_ms() : 0;

		if (is_first)
			run_first_quarter(start_ns + cycle_ns / 4);
		else
			run_other_quarters(start_ns + cycle_ns);
		cpu_ms[!is_first] += is_measured ? thread_ms() - start_ms : 0;
	}
	printf("%f %f\n", cpu_ms[0], cpu_ms[1]);
}

/*
 * Parameters: cycle_ns, duration_ns. Each worker runs for 0.8% of a cycle, and prints its name, its
 * CPU time in ms and its lifetime in ns.
 */
static void timers(void)
{
	int64_t cycle_ns = parameters[0];
	int64_t origin_ns = get_time_ns();

	for (int worker = 0; worker < WORKER_COUNT; worker++) {
		int64_t fork_ns = get_time_ns();
		char name[16];

		if (fork())
			continue;
		snprintf(name, sizeof(name), "worker%d", worker);
		prctl(PR_SET_NAME, name);
		for (int64_t start_ns = origin_ns + worker * cycle_ns / WORKER_COUNT;
		     start_ns < origin_ns + parameters[1]; start_ns += cycle_ns) {
			struct timespec start = {start_ns / NS_PER_SECOND,
						 start_ns % NS_PER_SECOND};

			clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &start, nullptr);
			burn((double)cycle_ns * 0.008 / 1e6);
		}
		printf("%s %f %" PRId64 "\n", name, thread_ms(), get_time_ns() - fork_ns);
		exit(0);
	}
	while (wait(nullptr) > 0)
		continue;
}

static KEPT void run_deep(void)
{
	volatile char frame[parameters[0]];

	for (size_t i = 0; i < sizeof(frame); i += PAGE_BYTES)
		frame[i] = 0;
	burn(25);
}

static KEPT void run_shallow(void)
{
	burn(25);
}

/* Parameters: stack_bytes, iteration_count. Prints the CPU time in ms. */
static void deep(void)
{
	for (int64_t i = 0; i < parameters[1]; i++) {
		run_deep();
		run_shallow();
	}
	printf("%f\n", thread_ms());
}

static inline __attribute__((always_inline)) void fault_page(char *page)
{
	*(volatile char *)page = 1;
	madvise(page, PAGE_BYTES, MADV_DONTNEED);
}

static KEPT void fault_in_burst(char *page)
{
	for (int64_t i = 0; i < parameters[0]; i++)
		fault_page(page);
}

static KEPT void fault_evenly(char *page)
{
	for (int i = 0; i < NS_PER_SECOND / parameters[1]; i++) {
		spin_until(get_time_ns() + parameters[1]);
		fault_page(page);
	}
}

/* Parameters: the number of page faults in a burst, and the gap_ns between those of the next 1 s.
 */
static void burst(void)
{
	char *page = mmap(nullptr, PAGE_BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(page != MAP_FAILED);
	fault_in_burst(page);
	fault_evenly(page);
}

/* Parameters: value_bytes, cpu_ms. The kernel runs no sampler during a BPF map lookup. */
static void lookups(void)
{
	union bpf_attr map = {.map_type = BPF_MAP_TYPE_ARRAY,
			      .key_size = sizeof(uint32_t),
			      .value_size = parameters[0],
			      .max_entries = 1};
	static union bpf_attr lookup;
	static uint32_t key;

	lookup.map_fd = syscall(SYS_bpf, BPF_MAP_CREATE, &map, sizeof(map));
	lookup.key = (uintptr_t)&key;
	lookup.value = (uintptr_t)malloc(parameters[0]);
	while (thread_ms() < (double)parameters[1])
		for (int i = 0; i < 100; i++)
			CHECK(!syscall(SYS_bpf, BPF_MAP_LOOKUP_ELEM, &lookup, sizeof(lookup)));
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {CASE(cycle), CASE(timers),  CASE(deep),
						 CASE(burst), CASE(lookups), {}};

	CHECK(argc == 4);
	parameters[0] = atoll(argv[2]);
	parameters[1] = atoll(argv[3]);
	find_case(cases, argv[1])->run();
}
