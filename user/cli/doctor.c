#include <inttypes.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/utsname.h>

#include "base/log.h"
#include "cli/command.h"
#include "cli/recording_options.h"
#include "source/bpf/capture.h"
#include "source/bpf/perf_event.h"
#include "source/bpf/requirements.h"

struct check {
	const char *topic;
	struct error *(*run)(void);
};

/* With no target, the programs are loaded and attached, and record nothing. */
static struct error *try_capture(bool waits)
{
	struct capture_options options = recording_settings_get_defaults().recorder.capture;
	struct capture *capture = nullptr;

	options.max_stack_size = DEFAULT_MAX_STACK_SIZE;
	options.waits = waits;

	struct error *err = capture_create(&options, &capture);

	capture_destroy(capture);
	return err;
}

static struct error *check_sampling(void)
{
	return try_capture(false);
}

static struct error *check_waits(void)
{
	return try_capture(true);
}

static struct error *check_tracepoints(void)
{
	struct sampled_event event;

	return sampled_event_find("sched:sched_switch", &event);
}

static struct error *check_sample_rate(void)
{
	uint64_t limit = perf_event_read_unthrottled_sample_rate();

	if (limit >= DEFAULT_FREQUENCY)
		return nullptr;
	return error_create(ERANGE,
			    "the kernel sustains %" PRIu64
			    " Hz; raise kernel.perf_event_max_sample_rate with sysctl",
			    limit);
}

static struct error *check_hardware_counters(void)
{
	struct perf_event_attr cycles = {
		.type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_CPU_CYCLES, .disabled = 1};
	scoped(fd) int fd = -1;

	if (!log_debug_error(perf_event_open_on_cpu(&cycles, sched_getcpu(), &fd)))
		return nullptr;
	return error_create(ENOTSUP, "only -e with a hardware event needs them; a virtual machine "
				     "must be given a PMU");
}

static struct error *check_cgroups(void)
{
	struct cgroup_id root;

	return cgroup_find("/", &root);
}

static struct error *check_capability(unsigned capability, const char *name,
				      const char *consequence)
{
	if (requirements_has_capability(capability))
		return nullptr;
	return error_create(EPERM, "%s; add %s", consequence, name);
}

static struct error *check_other_users(void)
{
	return check_capability(CAP_SYS_PTRACE, "CAP_SYS_PTRACE",
				"processes that are already running get no user stacks");
}

static struct error *check_private_files(void)
{
	if (requirements_has_capability(CAP_DAC_OVERRIDE))
		return nullptr;
	return check_capability(CAP_DAC_READ_SEARCH, "CAP_DAC_READ_SEARCH",
				"stacks end in files that you cannot read");
}

static struct error *check_deleted_files(void)
{
	if (requirements_has_capability(CAP_SYS_ADMIN))
		return nullptr;
	return check_capability(CAP_CHECKPOINT_RESTORE, "CAP_CHECKPOINT_RESTORE",
				"stacks end in deleted or replaced files");
}

static const struct check requirements[] = {
	{"privilege", requirements_check_privilege},
	{"/proc", requirements_check_proc},
	{"kernel types (BTF)", requirements_check_btf},
	{"safe reads of memory", requirements_check_user_reads},
};

static const struct check sampling = {"loading the sampler", check_sampling};

static const struct check optional_features[] = {
	{"waits", check_waits},
	{"tracepoints", check_tracepoints},
	{"default rate", check_sample_rate},
	{"cgroups", check_cgroups},
	{"others' processes", check_other_users},
	{"others' files", check_private_files},
	{"deleted files", check_deleted_files},
	{"hardware counters", check_hardware_counters},
};

/* Prints one line for each of `checks`. Returns true if all passed. */
static bool run_checks(const struct check *checks, size_t count, const char *failure_label)
{
	bool passed = true;

	for (size_t i = 0; i < count; i++) {
		struct error *err = checks[i].run();

		printf("%-5s %s%s%s\n", err ? failure_label : "ok", checks[i].topic,
		       err ? ": " : "", err ? err->message : "");
		passed &= !err;
		error_destroy(err);
	}
	return passed;
}

static void print_machine(void)
{
	uint32_t version = requirements_get_kernel_version();
	struct utsname system;

	uname(&system);
	printf("Linux %u.%u.%u (%s) on %s, %ld of %ld CPUs online\n", version >> 16,
	       (version >> 8) & 0xff, version & 0xff, system.release, system.machine,
	       sysconf(_SC_NPROCESSORS_ONLN), sysconf(_SC_NPROCESSORS_CONF));
}

static int run_doctor(int argc, char **argv)
{
	static const struct argp argp = {
		.doc = "Report what this machine supports, and how to enable missing features. The exit status "
		       "is 1 if it cannot record."};

	command_parse(&argp, argc, argv, nullptr);
	print_machine();
	if (!run_checks(requirements, ARRAY_SIZE(requirements), "FAIL") ||
	    !run_checks(&sampling, 1, "FAIL")) {
		puts("unspool cannot record here. Reading traces needs none of this.");
		return EXIT_FAILURE;
	}
	puts(run_checks(optional_features, ARRAY_SIZE(optional_features), "no") ?
		     "unspool can record here." :
		     "unspool can record here, without what is marked \"no\".");
	return EXIT_SUCCESS;
}

static const struct command doctor_command = {"doctor", "Check what this machine supports",
					      run_doctor};
REGISTER(command, doctor_command);
