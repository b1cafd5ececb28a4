#include "base/memory_budget.h"

#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/scope.h"

#define MAX_BUDGET ((size_t)4 << 30)

/* Most recordings stay below this size, and so never call update_budget(). */
enum { MIN_BUDGET = 64 << 20 };

/* Process-wide, like the heap. */
static struct {
	pthread_mutex_t lock;
	bool is_enforced;
	bool was_exceeded;
	size_t size;
	size_t used; /* heap size at the last update, plus later reservations */
} budget = {PTHREAD_MUTEX_INITIALIZER, .size = MIN_BUDGET};

/* Ancestors' limits apply too, and in a container only the top cgroup may be visible. */
static size_t read_min_ancestor_limit(const char *mount, char *cgroup, const char *file)
{
	size_t minimum = SIZE_MAX;

	for (char *end = cgroup + strcspn(cgroup, "\n"); end; end = strrchr(cgroup, '/')) {
		*end = '\0';

		scoped(memory) char *path = alloc_printf("%s%s/%s", mount, cgroup, file);
		scoped(stream) FILE *limit = fopen(path, "re");
		char text[32];

		if (limit && fgets(text, sizeof(text), limit)) {
			size_t size = strtoull(text, nullptr, 10) ?: SIZE_MAX;

			minimum = MIN(minimum, size);
		}
	}
	return minimum;
}

/* If the memory controller uses cgroup v1, its line precedes the v2 line. */
static size_t read_cgroup_limit(void)
{
	scoped(stream) FILE *groups = fopen("/proc/self/cgroup", "re");
	char line[PATH_MAX];

	while (groups && fgets(line, sizeof(line), groups)) {
		char *controllers = line + strcspn(line, ":");

		if (strncmp(controllers, ":memory:", strlen(":memory:")) == 0)
			return read_min_ancestor_limit("/sys/fs/cgroup/memory",
						       controllers + strlen(":memory:"),
						       "memory.limit_in_bytes");
		if (strncmp(line, "0::", strlen("0::")) == 0)
			return read_min_ancestor_limit("/sys/fs/cgroup", line + strlen("0::"),
						       "memory.max");
	}
	return SIZE_MAX;
}

static size_t get_available_memory(void)
{
	size_t cgroup_limit = read_cgroup_limit();
	size_t physical = (size_t)sysconf(_SC_PHYS_PAGES) * getpagesize();
	struct rlimit data, address_space;

	getrlimit(RLIMIT_DATA, &data);
	getrlimit(RLIMIT_AS, &address_space);
	return MIN(MIN(physical, cgroup_limit), MIN(data.rlim_cur, address_space.rlim_cur));
}

static void update_budget(void)
{
	struct mallinfo2 heap = mallinfo2();
	size_t half = get_available_memory() / 2;

	budget.size = MIN(MAX(half, MIN_BUDGET), MAX_BUDGET);
	budget.used = heap.uordblks + heap.hblkhd;
}

static bool can_allocate(size_t size)
{
	return budget.used + 2 * size <= budget.size;
}

void memory_budget_enforce(void)
{
	budget.is_enforced = true;
}

bool memory_budget_reserve(size_t size)
{
	if (!budget.is_enforced || !size)
		return true;
	pthread_mutex_lock(&budget.lock);
	if (!can_allocate(size))
		update_budget();

	bool is_allowed = can_allocate(size);

	budget.used += is_allowed ? size : 0;
	budget.was_exceeded |= !is_allowed;
	pthread_mutex_unlock(&budget.lock);
	return is_allowed;
}

bool memory_budget_is_half_free(void)
{
	pthread_mutex_lock(&budget.lock);
	if (budget.used > budget.size / 2)
		update_budget();

	bool is_ample = budget.used <= budget.size / 2;

	pthread_mutex_unlock(&budget.lock);
	return is_ample;
}

size_t memory_budget_get_exceeded_limit(void)
{
	pthread_mutex_lock(&budget.lock);

	size_t size = budget.was_exceeded ? budget.size : 0;

	pthread_mutex_unlock(&budget.lock);
	return size;
}
