#include "profile/event.h"

const char *wait_kind_get_name(enum wait_kind kind)
{
	static const char *const names[WAIT_KIND_COUNT] = {
		[WAIT_NONE] = "cpu",	    [WAIT_RUNNABLE] = "runnable",
		[WAIT_LOCK] = "lock",	    [WAIT_DISK] = "disk",
		[WAIT_NETWORK] = "network", [WAIT_SLEEP] = "sleep",
		[WAIT_OTHER] = "other",	    [WAIT_PIPE] = "pipe",
		[WAIT_CHILD] = "child",	    [WAIT_CONDITION] = "condition",
	};

	return names[kind];
}

bool wait_kind_parse(const char *text, enum wait_kind *out)
{
	static const char *const aliases[WAIT_KIND_COUNT] = {
		[WAIT_RUNNABLE] = "ready", [WAIT_NETWORK] = "net", [WAIT_CONDITION] = "cond"};

	for (*out = 0; *out < WAIT_KIND_COUNT; ++*out)
		if (strcasecmp(text, wait_kind_get_name(*out)) == 0 ||
		    (aliases[*out] && strcasecmp(text, aliases[*out]) == 0))
			return true;
	return false;
}

const char *waker_kind_get_name(enum waker_kind kind)
{
	static const char *const names[WAKER_KIND_COUNT] = {
		[WAKER_UNKNOWN] = "unknown",
		[WAKER_THREAD] = "thread",
		[WAKER_OTHER_PROCESS] = "another process",
		[WAKER_KERNEL_THREAD] = "kernel thread",
		[WAKER_TIMER] = "timer",
		[WAKER_INTERRUPT] = "interrupt",
	};

	return names[kind];
}

const char *phase_get_name(enum phase phase)
{
	static const char *const names[PHASE_COUNT] = {
		[PHASE_UNKNOWN] = "unknown",
		[PHASE_STARTUP] = "startup",
		[PHASE_RUNNING] = "running",
		[PHASE_SHUTDOWN] = "shutdown",
	};

	return names[phase];
}

struct owned_recording {
	struct recording recording;
	struct intern_table strings;
	struct label labels[];
};

static const char *copy_string(struct owned_recording *owned, const char *text)
{
	return intern_get_key(&owned->strings, intern_add(&owned->strings, text, strlen(text)));
}

struct recording *recording_copy(const struct recording *recording)
{
	struct owned_recording *owned =
		alloc_zeroed(1, sizeof(*owned) + recording->label_count * sizeof(struct label));
	struct recording *copy = &owned->recording;

	*copy = *recording;
	copy->event_name = copy_string(owned, recording->event_name);
	copy->host_name = copy_string(owned, recording->host_name);
	copy->kernel_release = copy_string(owned, recording->kernel_release);
	copy->machine = copy_string(owned, recording->machine);
	for (size_t i = 0; i < recording->types.count; i++) {
		copy->types.items[i].name = copy_string(owned, recording->types.items[i].name);
		copy->types.items[i].unit = copy_string(owned, recording->types.items[i].unit);
	}
	copy->labels = owned->labels;
	for (size_t i = 0; i < recording->label_count; i++)
		owned->labels[i] = (struct label){copy_string(owned, recording->labels[i].key),
						  copy_string(owned, recording->labels[i].value)};
	return copy;
}

void recording_destroy(struct recording *copy)
{
	if (!copy)
		return;

	struct owned_recording *owned = container_of(copy, struct owned_recording, recording);

	intern_table_release(&owned->strings);
	free(owned);
}
