#include "daemon/spool/rotation.h"

#include "base/clock.h"
#include "format/trace_reader.h"
#include "unit.h"

#define START_NS (NS_PER_SECOND + 123)
#define AT(ms) (START_NS + (ms) * NS_PER_MS)

/* The contents of one trace file. */
struct content {
	struct sink sink;
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t samples;
	uint64_t lost;
	uint64_t waited_ns;
	uint64_t paused_ns;
	uint64_t earliest_ns;
	uint64_t latest_ns;
};

struct fixture {
	char path[32];
	struct spool *spool;
	struct profile *profile;
	struct sink *rotation;
	VECTOR(struct content) files;
};

static struct error *read_event(struct sink *sink, const struct event *event)
{
	struct content *content = container_of(sink, struct content, sink);

	if (event->kind == EVENT_BEGIN) {
		content->start_ns = event->begin->start_ns;
	} else if (event->kind == EVENT_END) {
		content->end_ns = event->end_ns;
	} else if (event->kind == EVENT_LOSS) {
		content->lost += event->loss.count;
	} else if (event->kind == EVENT_PAUSE) {
		content->paused_ns += event->pause.end_ns - event->pause.start_ns;
	} else if (event->kind == EVENT_SAMPLE && event->sample.wait != WAIT_NONE) {
		content->waited_ns += event->sample.weight;
	} else if (event->kind == EVENT_SAMPLE) {
		content->samples++;
		content->earliest_ns = MIN(content->earliest_ns, event->sample.time_ns);
		content->latest_ns = MAX(content->latest_ns, event->sample.time_ns);
	}
	return nullptr;
}

/* Also asserts the invariants of every trace file. */
static void read_trace_file(const struct interval *interval, void *context)
{
	struct fixture *fixture = context;
	scoped(profile) struct profile *profile = profile_create();
	scoped(memory) char *path = alloc_printf(
		"%s/%s", fixture->path, file_name_format(interval->timestamp, FILE_COMPLETE).text);
	struct content content = {{read_event}, .earliest_ns = UINT64_MAX};
	size_t count = fixture->files.count;

	assert_no_error(trace_read_path(path, profile, &content.sink));
	assert_int_equal(content.start_ns,
			 count ? fixture->files.items[count - 1].end_ns : START_NS);
	assert_true(content.earliest_ns >= content.start_ns && content.latest_ns < content.end_ns);
	vector_push(&fixture->files, content);
	unlink(path);
}

static void send_event(struct fixture *fixture, struct event event)
{
	assert_no_error(sink_send(fixture->rotation, &event));
}

static void send_sample(struct fixture *fixture, uint64_t time_ns, uint64_t waited_ns)
{
	struct profile *profile = fixture->profile;
	frame_id frame = profile_add_marker(profile, "[work]");
	process_id process = profile_add_process(profile, &(struct process){.pid = 7});
	struct sample sample = {
		time_ns, waited_ns ?: 1, profile_add_thread(profile, &(struct thread){process, 7}),
		profile_add_stack(profile, &frame, 1), .wait = waited_ns ? WAIT_SLEEP : WAIT_NONE};

	sample.type = wait_kind_get_type(sample.wait);
	send_event(fixture, (struct event){EVENT_SAMPLE, .sample = sample});
}

static void flush_until(struct fixture *fixture, uint64_t time_ns)
{
	send_event(fixture, (struct event){EVENT_FLUSH, .flushed_until_ns = time_ns});
}

static const struct content *end_recording(struct fixture *fixture, uint64_t time_ns,
					   size_t file_count)
{
	send_event(fixture, (struct event){EVENT_END, .end_ns = time_ns});
	assert_int_equal(fixture->files.count, file_count);
	assert_int_equal(fixture->files.items[file_count - 1].end_ns, time_ns);
	return fixture->files.items;
}

static int set_up(void **state)
{
	struct fixture *fixture = *state = NEW(struct fixture);
	struct recording recording = {START_NS,
				      .event_name = "cpu-clock",
				      .types = sample_types_make_for_event("cpu-clock", true, true),
				      .host_name = "",
				      .kernel_release = "",
				      .machine = ""};

	*fixture = (struct fixture){"/tmp/spool-XXXXXX", .profile = profile_create()};
	assert_no_error(
		spool_open(&(struct spool_options){mkdtemp(fixture->path)}, &fixture->spool));
	fixture->rotation = rotation_create(
		&(struct rotation_options){fixture->spool, fixture->profile, NS_PER_SECOND,
					   .on_complete = read_trace_file, .context = fixture});
	send_event(fixture, (struct event){EVENT_BEGIN, .begin = &recording});
	return 0;
}

static int tear_down(void **state)
{
	scoped(memory) struct fixture *fixture = *state;

	sink_destroy(fixture->rotation);
	spool_destroy(fixture->spool);
	profile_destroy(fixture->profile);
	free(fixture->files.items);
	return rmdir(fixture->path);
}

static void test_deferred_samples_reach_their_file_after_clear(void **state)
{
	struct fixture *fixture = *state;

	send_sample(fixture, AT(1500), 0);
	send_sample(fixture, AT(2500), 0);
	flush_until(fixture, AT(900));
	send_event(fixture, (struct event){EVENT_CLEAR});
	profile_clear(fixture->profile);
	send_sample(fixture, AT(950), 0);
	send_event(fixture, (struct event){EVENT_LOSS, .loss = {AT(1100), 5, 5}});
	assert_int_equal(fixture->files.count, 0);
	flush_until(fixture, AT(1200));
	assert_int_equal(fixture->files.count, 1);
	send_sample(fixture, AT(1300), 0);

	const struct content *files = end_recording(fixture, AT(2600), 3);

	assert_true(files[0].samples == 1 && files[1].samples == 2 && files[2].samples == 1);
	assert_int_equal(files[1].lost, 5);
}

static void test_samples_near_boundary_stay_in_file_time_range(void **state)
{
	for (uint64_t time_ns = AT(1000) - 2000; time_ns < AT(1000) + 2000; time_ns++)
		send_sample(*state, time_ns, 0);

	const struct content *files = end_recording(*state, AT(1500), 2);

	assert_int_equal(files[0].samples + files[1].samples, 4000);
}

static void test_waits_and_pauses_are_split_at_boundary(void **state)
{
	send_sample(*state, AT(500), 2 * NS_PER_SECOND);
	send_event(*state, (struct event){EVENT_PAUSE, .pause = {AT(100), AT(2100)}});

	const struct content *files = end_recording(*state, AT(2600), 3);

	assert_int_equal(files[1].waited_ns, NS_PER_SECOND);
	assert_int_equal(files[1].paused_ns, NS_PER_SECOND);
	assert_int_equal(files[0].waited_ns + files[2].waited_ns, NS_PER_SECOND);
	assert_int_equal(files[0].paused_ns + files[2].paused_ns, NS_PER_SECOND);
}

static void test_suspend_produces_one_file(void **state)
{
	flush_until(*state, AT(3600500));
	end_recording(*state, AT(3600600), 2);
}

static void test_forced_rotation_starts_full_interval(void **state)
{
	struct fixture *fixture = *state;

	rotation_end_file(fixture->rotation, AT(300));
	send_sample(fixture, AT(1200), 0);
	send_sample(fixture, AT(300), 0);

	const struct content *files = end_recording(fixture, AT(1250), 2);

	assert_true(files[0].samples == 1 && files[1].samples == 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(test_deferred_samples_reach_their_file_after_clear,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(test_samples_near_boundary_stay_in_file_time_range,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(test_waits_and_pauses_are_split_at_boundary, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(test_suspend_produces_one_file, set_up, tear_down),
		cmocka_unit_test_setup_teardown(test_forced_rotation_starts_full_interval, set_up,
						tear_down),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
