#include "session/system_metrics.h"

#include <ftw.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "unit.h"

#define SUPPLY "sys/class/power_supply/"
#define DRM "sys/class/drm/"
#define CAMERA "sys/bus/usb/drivers/uvcvideo/"
#define RUN "proc/1/root/run/"

enum { NOT_REPORTED = -1, MAX_FILES = 6 };

struct machine {
	struct sink sink;
	char root[32];
	struct sink *context;
	double values[SYSTEM_MEASURE_COUNT];
	uint64_t read_at_ns;
};

static struct error *store_reading(struct sink *sink, const struct event *event)
{
	struct machine *machine = container_of(sink, struct machine, sink);

	if (event->kind == EVENT_SYSTEM) {
		machine->values[event->system.measure] = event->system.value;
		machine->read_at_ns = event->system.time_ns;
	}
	return nullptr;
}

static void machine_init(struct machine *machine)
{
	*machine = (struct machine){{store_reading}, "/tmp/machine-XXXXXX"};
	assert_non_null(mkdtemp(machine->root));
	machine->context = system_context_create_with_root(machine->root, &machine->sink);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	return remove(path);
}

static void machine_deinit(struct machine *machine)
{
	sink_destroy(machine->context);
	nftw(machine->root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* Creates a file under machine->root. `file` has the form "PATH=CONTENT". */
static void write_file(const struct machine *machine, const char *file)
{
	scoped(memory) char *path = alloc_printf("%s/%s", machine->root, file);
	char *equals = strchr(path, '=');

	*equals = '\0';
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}

	scoped(stream) FILE *stream = fopen(path, "w");

	assert_non_null(stream);
	/* NOLINTNEXTLINE(clang-analyzer-nullability.NullPassedToNonnull): asserted above */
	fprintf(stream, "%s\n", equals + 1);
}

static void send_event(struct machine *machine, struct event event)
{
	for (size_t i = 0; i < SYSTEM_MEASURE_COUNT; i++)
		machine->values[i] = NOT_REPORTED;
	assert_no_error(sink_send(machine->context, &event));
}

static void send_begin_event(struct machine *machine)
{
	send_event(machine, (struct event){EVENT_BEGIN, .begin = &(struct recording){0}});
}

static void test_only_available_metrics_are_reported(void **state)
{
	static const struct {
		enum system_measure measure;
		double value;
		const char *files[MAX_FILES];
	} cases[] = {
		{SYSTEM_LOAD_AVERAGE, 1.25, {"proc/loadavg=1.25 0.50 0.10 2/300 999"}},
		{SYSTEM_LOAD_AVERAGE, NOT_REPORTED, {"proc/loadavg=", "proc/stat=x"}},
		{SYSTEM_ON_MAINS, 1, {SUPPLY "AC/type=Mains", SUPPLY "AC/online=1"}},
		{SYSTEM_ON_MAINS, 0, {SUPPLY "AC/type=Mains", SUPPLY "AC/online=0"}},
		{SYSTEM_ON_MAINS,
		 1,
		 {SUPPLY "AC/type=Mains", SUPPLY "AC/online=0", SUPPLY "c/type=USB",
		  SUPPLY "c/online=2"}},
		{SYSTEM_ON_MAINS, NOT_REPORTED, {SUPPLY "c/type=USB", SUPPLY "c/online=0"}},
		{SYSTEM_ON_MAINS, 0, {SUPPLY "B/type=Battery", SUPPLY "B/status=Discharging"}},
		{SYSTEM_ON_MAINS, 1, {SUPPLY "B/type=Battery", SUPPLY "B/status=Charging"}},
		{SYSTEM_ON_MAINS,
		 NOT_REPORTED,
		 {SUPPLY "m/type=Battery", SUPPLY "m/status=Discharging", SUPPLY "m/scope=Device"}},
		{SYSTEM_BOOTING, 1, {RUN "systemd/system/x=", RUN "nologin=System is booting up."}},
		{SYSTEM_BOOTING, 0, {RUN "systemd/system/x=", RUN "nologin=System is going down."}},
		{SYSTEM_BOOTING, 0, {RUN "systemd/system/x="}},
		{SYSTEM_BOOTING, NOT_REPORTED, {RUN "nologin=System is booting up."}},
		{SYSTEM_DISPLAY_ON,
		 1,
		 {DRM "card0-DP-1/enabled=disabled", DRM "card0-eDP-1/enabled=enabled",
		  DRM "card0-eDP-1/dpms=On"}},
		{SYSTEM_DISPLAY_ON,
		 0,
		 {DRM "card0-DP-1/enabled=enabled", DRM "card0-DP-1/dpms=Off"}},
		{SYSTEM_DISPLAY_ON,
		 0,
		 {DRM "card0-DP-1/enabled=disabled", DRM "card0-DP-1/dpms=On"}},
		{SYSTEM_DISPLAY_ON, NOT_REPORTED, {DRM "card0/dev=226:0"}},
		{SYSTEM_CAMERA_ACTIVE,
		 1,
		 {CAMERA "1-2:1.1/bInterfaceSubClass=02", CAMERA "1-2:1.1/bAlternateSetting= 7"}},
		{SYSTEM_CAMERA_ACTIVE,
		 0,
		 {CAMERA "1-2:1.1/bInterfaceSubClass=02", CAMERA "1-2:1.1/bAlternateSetting= 0",
		  CAMERA "1-2:1.1/bNumEndpoints=00"}},
		{SYSTEM_CAMERA_ACTIVE,
		 NOT_REPORTED,
		 {CAMERA "1-2:1.1/bInterfaceSubClass=02", CAMERA "1-2:1.1/bAlternateSetting= 0",
		  CAMERA "1-2:1.1/bNumEndpoints=01"}},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct machine machine;

		machine_init(&machine);
		for (size_t file = 0; cases[i].files[file]; file++)
			write_file(&machine, cases[i].files[file]);
		send_begin_event(&machine);
		machine_deinit(&machine);
		for (enum system_measure measure = 0; measure < SYSTEM_MEASURE_COUNT; measure++)
			if (machine.values[measure] !=
			    (measure == cases[i].measure ? cases[i].value : NOT_REPORTED))
				fail_msg("case %zu: measure %d is %g", i, measure,
					 machine.values[measure]);
	}
}

static void test_utilization_is_relative_to_previous_reading(void **state)
{
	struct machine machine;
	const double *utilization = &machine.values[SYSTEM_CPU_UTILIZATION];

	machine_init(&machine);
	write_file(&machine, "proc/stat=cpu  100 0 100 800 0 0 0 0 50 0");
	send_begin_event(&machine);
	assert_true(*utilization == NOT_REPORTED);

	/* Guest time is already included in user time, and iowait counts as idle. */
	write_file(&machine, "proc/stat=cpu  300 10 130 1500 50 5 5 0 150 0");
	send_event(&machine, (struct event){EVENT_FLUSH, .flushed_until_ns = NS_PER_SECOND});
	assert_true(*utilization == NOT_REPORTED);
	send_event(&machine, (struct event){EVENT_FLUSH, .flushed_until_ns = 6 * NS_PER_SECOND});
	assert_true(*utilization == 25);

	write_file(&machine, "proc/stat=cpu  400 10 130 1500 50 5 5 0 150 0");
	send_event(&machine, (struct event){EVENT_END, .end_ns = 7 * NS_PER_SECOND});
	assert_true(*utilization == 100);
	assert_in_range(machine.read_at_ns, 6 * NS_PER_SECOND + 1, 7 * NS_PER_SECOND - 1);
	machine_deinit(&machine);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_only_available_metrics_are_reported),
		cmocka_unit_test(test_utilization_is_relative_to_previous_reading),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
