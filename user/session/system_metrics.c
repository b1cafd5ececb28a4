#include "session/system_metrics.h"

#include <fcntl.h>
#include <glob.h>
#include <math.h>

#include "base/clock.h"

#define READING_INTERVAL_NS (5 * NS_PER_SECOND)
#define UNKNOWN NAN

/* The kernel counts CPU time in 10 ms ticks. A ratio of fewer ticks is too imprecise. */
enum { MIN_TICKS = 10 };

struct system_context {
	struct sink sink;
	struct sink *next;
	const char *root;
	uint64_t last_reading_ns;
	uint64_t busy_ticks;
	uint64_t all_ticks; /* 0 before the first reading */
};

struct first_line {
	char text[256]; /* empty if the file cannot be read */
};

static struct first_line read_line(const char *directory, const char *name)
{
	scoped(memory) char *path = alloc_printf("%s/%s", directory, name);
	scoped(fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	struct first_line line = {0};

	if (fd >= 0 && read(fd, line.text, sizeof(line.text) - 1) > 0)
		line.text[strcspn(line.text, "\n")] = '\0';
	return line;
}

static bool has_content(const char *directory, const char *name, const char *expected)
{
	return strcmp(read_line(directory, name).text, expected) == 0;
}

/* Returns the maximum of `query` (1, 0 or UNKNOWN) over the devices that match `pattern`. */
static double query_devices(const char *root, const char *pattern,
			    double (*query)(const char *device))
{
	scoped(memory) char *path = alloc_printf("%s/%s", root, pattern);
	double result = UNKNOWN;
	glob_t matches;

	if (glob(path, GLOB_NOSORT, nullptr, &matches))
		return UNKNOWN;
	for (size_t i = 0; i < matches.gl_pathc && result != 1; i++)
		result = fmax(result, query(matches.gl_pathv[i]));
	globfree(&matches);
	return result;
}

static double read_load_average(struct system_context *context)
{
	double load;

	return sscanf(read_line(context->root, "proc/loadavg").text, "%lf", &load) == 1 ? load :
											  UNKNOWN;
}

static double read_cpu_utilization(struct system_context *context)
{
	enum { USER, NICE, SYSTEM, IDLE, IO_WAIT, IRQ, SOFT_IRQ, STOLEN, STATE_COUNT };
	struct first_line line = read_line(context->root, "proc/stat");
	char *cursor = line.text + strlen("cpu ");
	uint64_t busy = 0;
	uint64_t all = 0;

	if (strncmp(line.text, "cpu ", strlen("cpu ")) != 0)
		return UNKNOWN;
	for (int state = USER; state < STATE_COUNT; state++) {
		uint64_t ticks = strtoull(cursor, &cursor, 10);

		all += ticks;
		busy += state == IDLE || state == IO_WAIT ? 0 : ticks;
	}

	/* Idle time can step back when a CPU goes offline. */
	double elapsed = (double)all - (double)context->all_ticks;
	double busy_delta = (double)busy - (double)context->busy_ticks;
	bool is_known = context->all_ticks && elapsed >= MIN_TICKS && busy_delta >= 0;

	context->all_ticks = all;
	context->busy_ticks = busy;
	return is_known ? 100 * fmin(busy_delta / elapsed, 1) : UNKNOWN;
}

/* An offline USB port does not imply battery power: desktops have such ports too. */
static double read_adapter_online(const char *supply)
{
	struct first_line type = read_line(supply, "type");
	bool is_mains = strcmp(type.text, "Mains") == 0;

	if ((!is_mains && strncmp(type.text, "USB", strlen("USB")) != 0) ||
	    has_content(supply, "scope", "Device"))
		return UNKNOWN;

	struct first_line online = read_line(supply, "online");

	if (*online.text == '0')
		return is_mains ? 0 : UNKNOWN;
	return *online.text ? 1 : UNKNOWN;
}

/* A mouse's battery has the scope "Device". */
static double read_battery_on_mains(const char *supply)
{
	if (!has_content(supply, "type", "Battery") || has_content(supply, "scope", "Device"))
		return UNKNOWN;

	struct first_line status = read_line(supply, "status");

	if (strcmp(status.text, "Discharging") == 0)
		return 0;
	return strcmp(status.text, "Charging") == 0 || strcmp(status.text, "Full") == 0 ? 1 :
											  UNKNOWN;
}

/* Adapters are read first, because a battery controller can take milliseconds to respond. */
static double read_on_mains(struct system_context *context)
{
	static const char supplies[] = "sys/class/power_supply/*";
	double online = query_devices(context->root, supplies, read_adapter_online);

	return isnan(online) ? query_devices(context->root, supplies, read_battery_on_mains) :
			       online;
}

/* Known only under systemd, which writes this message to /run/nologin until boot completes. */
static double read_booting(struct system_context *context)
{
	scoped(memory) char *systemd =
		alloc_printf("%s/proc/1/root/run/systemd/system", context->root);

	if (faccessat(AT_FDCWD, systemd, F_OK, AT_EACCESS))
		return UNKNOWN;
	return strstr(read_line(context->root, "proc/1/root/run/nologin").text, "booting up") !=
	       nullptr;
}

static double read_connector_on(const char *connector)
{
	struct first_line enabled = read_line(connector, "enabled");

	if (!*enabled.text)
		return UNKNOWN;
	return strcmp(enabled.text, "enabled") == 0 && has_content(connector, "dpms", "On");
}

static double read_display_on(struct system_context *context)
{
	return query_devices(context->root, "sys/class/drm/card*-*", read_connector_on);
}

/*
 * An idle USB camera's streaming interface is in alternate setting 0, which has no endpoint. A
 * camera that uses bulk transfers has no other setting, and is known to be idle only while
 * suspended.
 */
static double read_interface_streaming(const char *interface)
{
	if (!has_content(interface, "bInterfaceSubClass", "02"))
		return UNKNOWN;
	if (strtol(read_line(interface, "bAlternateSetting").text, nullptr, 10) > 0)
		return 1;
	if (has_content(interface, "bNumEndpoints", "00") ||
	    has_content(interface, "../power/runtime_status", "suspended"))
		return 0;
	return UNKNOWN;
}

static double read_camera_active(struct system_context *context)
{
	return query_devices(context->root, "sys/bus/usb/drivers/uvcvideo/*:*",
			     read_interface_streaming);
}

static struct error *send_readings(struct system_context *context, uint64_t time_ns)
{
	static double (*const measures[SYSTEM_MEASURE_COUNT])(struct system_context *) = {
		[SYSTEM_LOAD_AVERAGE] = read_load_average,
		[SYSTEM_CPU_UTILIZATION] = read_cpu_utilization,
		[SYSTEM_ON_MAINS] = read_on_mains,
		[SYSTEM_BOOTING] = read_booting,
		[SYSTEM_DISPLAY_ON] = read_display_on,
		[SYSTEM_CAMERA_ACTIVE] = read_camera_active,
	};

	context->last_reading_ns = time_ns;
	for (enum system_measure measure = 0; measure < SYSTEM_MEASURE_COUNT; measure++) {
		struct system_reading reading = {time_ns, measure, measures[measure](context)};

		if (!isnan(reading.value))
			TRY(sink_send(context->next,
				      &(struct event){EVENT_SYSTEM, .system = reading}));
	}
	return nullptr;
}

static struct error *context_accept(struct sink *sink, const struct event *event)
{
	struct system_context *context = container_of(sink, struct system_context, sink);

	if (event->kind == EVENT_BEGIN) {
		TRY(sink_send(context->next, event));
		return send_readings(context, event->begin->start_ns);
	}
	if (event->kind == EVENT_FLUSH &&
	    event->flushed_until_ns >= context->last_reading_ns + READING_INTERVAL_NS)
		TRY(send_readings(context, event->flushed_until_ns));
	/* A recording's time range excludes end_ns. */
	if (event->kind == EVENT_END && event->end_ns > context->last_reading_ns)
		TRY(send_readings(context, event->end_ns - 1));
	return sink_send(context->next, event);
}

static void context_destroy(struct sink *sink)
{
	free(container_of(sink, struct system_context, sink));
}

struct sink *system_context_create_with_root(const char *root, struct sink *next)
{
	struct system_context *context = NEW(struct system_context);

	*context = (struct system_context){
		{context_accept, context_destroy, next->streams}, next, root};
	return &context->sink;
}

struct sink *system_context_create(struct sink *next)
{
	return system_context_create_with_root("", next);
}
