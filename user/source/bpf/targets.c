#include "source/bpf/targets.h"

#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>

#include "abi/control.h"
#include "base/scope.h"
#include "base/units.h"

/* Returns 0 if the thread does not exist. */
static pid_t find_thread_pid(pid_t tid)
{
	scoped(memory) char *path = alloc_printf("/proc/%d/status", tid);
	scoped(stream) FILE *status = fopen(path, "re");
	char line[256];
	pid_t pid = 0;

	while (status && fgets(line, sizeof(line), status) && sscanf(line, "Tgid: %d", &pid) != 1)
		continue;
	return pid;
}

static bool has_ended(const struct target_task *task)
{
	struct pollfd exit = {.fd = task->pid_fd, .events = POLLIN};

	return poll(&exit, 1, 0) > 0 ||
	       (task->tid && tgkill(task->pid, task->tid, 0) && errno == ESRCH);
}

static struct error *add_task(struct targets *targets, const char *word, bool is_thread)
{
	uint64_t id;

	TRY(units_parse_integer(word, 1, INT32_MAX, &id));

	struct target_task task = {find_thread_pid((pid_t)id), is_thread ? (pid_t)id : 0};

	if (!task.pid)
		return error_create(ESRCH, "there is no %s %s; `ps -eT` lists those that run",
				    is_thread ? "thread" : "process", word);
	task.pid_fd = (int)syscall(SYS_pidfd_open, task.pid, 0);
	if (task.pid_fd < 0)
		return error_from_errno("cannot open a pidfd for process %d", task.pid);
	vector_push(&targets->tasks, task);
	return has_ended(&task) ? error_create(ESRCH, "process %d has already exited", task.pid) :
				  nullptr;
}

static struct error *add_tasks(struct targets *targets, const char *list, bool are_threads)
{
	static const char separators[] = ", \t\r\n";
	scoped(memory) char *words = alloc_string(list);
	char *position;
	char *word = strtok_r(words, separators, &position);

	if (!word)
		return error_create(EINVAL, "the list is empty; is the program running?");
	for (; word; word = strtok_r(nullptr, separators, &position))
		TRY(add_task(targets, word, are_threads));
	return nullptr;
}

struct error *targets_add_processes(struct targets *targets, const char *list)
{
	return add_tasks(targets, list, false);
}

struct error *targets_add_threads(struct targets *targets, const char *list)
{
	return add_tasks(targets, list, true);
}

struct error *targets_add_cgroup(struct targets *targets, const char *path)
{
	struct cgroup_id cgroup;

	TRY(cgroup_find(path, &cgroup));
	if (targets->cgroups.count == MAX_TARGET_CGROUPS)
		return error_create(E2BIG, "at most %d cgroups can be named; name their parent",
				    MAX_TARGET_CGROUPS);
	if (targets->cgroups.count && targets->cgroups.items[0].hierarchy != cgroup.hierarchy)
		return error_create(EINVAL, "all cgroups must be in one hierarchy, and %s is not",
				    path);
	vector_push(&targets->cgroups, cgroup);
	return nullptr;
}

void targets_deinit(struct targets *targets)
{
	vector_for_each(task, &targets->tasks)
		close(task->pid_fd);
	vector_deinit(&targets->tasks);
	vector_deinit(&targets->cgroups);
}

bool targets_are_empty(const struct targets *targets)
{
	return !targets->all && !targets->cgroups.count && !targets->tasks.count;
}

bool targets_have_ended(const struct targets *targets)
{
	vector_for_each(task, &targets->tasks)
		if (!has_ended(task))
			return false;
	return targets->tasks.count && !targets->all && !targets->cgroups.count;
}
