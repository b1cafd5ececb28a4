#include "chromium.pb-c.h"
#include "format/fragment.h"
#include "format/perfetto/schema.h"
#include "pprof.pb-c.h"
#include "unit.h"

static void assert_matches_protobuf_c(const ProtobufCMessage *message)
{
	scoped(buffer) struct buffer ours = {0};
	scoped(memory) uint8_t *theirs =
		alloc_zeroed(protobuf_c_message_get_packed_size(message), 1);

	message_append(&ours, message);
	assert_int_equal(ours.size, protobuf_c_message_pack(message, theirs));
	assert_memory_equal(ours.data, theirs, ours.size);
}

static void test_nested_lengths_of_every_width(void **state)
{
	static const char name[1 << 21];
	static const size_t edges[] = {32, 1 << 7, 1 << 14, 1 << 21};

	for (size_t edge = 0; edge < ARRAY_SIZE(edges); edge++) {
		for (size_t size = edges[edge] - 32; size <= edges[edge]; size++) {
			Perfetto__TrackEvent event =
				PERFETTO(track_event, .track_uuid = UINT64_MAX,
					 WHEN(true, name, make_bytes(name, size)),
					 WHEN(true, double_counter_value, -1.5));
			Perfetto__Trace trace = PERFETTO(
				trace,
				.packet = PACKET(AT(0), DATA(TRACK_EVENT, track_event, &event)));

			assert_matches_protobuf_c(&trace.base);
		}
	}
}

static void test_repeated_and_absent_fields(void **state)
{
	uint64_t frames[] = {0, 127, 128, UINT64_MAX};
	Perfetto__Callstack stack = PERFETTO(callstack, .n_frame_ids = 4, .frame_ids = frames);

	assert_matches_protobuf_c(&stack.base);
	assert_matches_protobuf_c(&PACKET(AT(1), DATA(PERF_SAMPLE, perf_sample, nullptr))->base);
}

static void test_signed_and_fixed_numbers(void **state)
{
	Chromium__Entry entry = {MESSAGE(chromium__entry), .module_id_index = -1};
	Chromium__Sample sample = {MESSAGE(chromium__sample), .n_entry = 1,
				   .entry = (Chromium__Entry *[]){&entry},
				   WHEN(true, process_phases, 0x80000001)};
	Chromium__ModuleIdentifier module = {MESSAGE(chromium__module_identifier), .build_id = "",
					     .name_md5_prefix = 1};

	assert_matches_protobuf_c(&sample.base);
	assert_matches_protobuf_c(&module.base);
}

static void test_proto3_packs_numbers_and_omits_zeros(void **state)
{
	int64_t values[200] = {-1, 1};
	Pprof__Sample sample = {MESSAGE(pprof__sample), .n_location_id = 2,
				.location_id = (uint32_t[]){1, UINT32_MAX},
				.n_value = ARRAY_SIZE(values), .value = values};
	Pprof__Mapping mapping = {MESSAGE(pprof__mapping), .memory_start = UINT64_C(1) << 32,
				  .has_functions = 2};

	assert_matches_protobuf_c(&sample.base);
	assert_matches_protobuf_c(&mapping.base);
	assert_matches_protobuf_c(
		FRAGMENT_WITH(Pprof__Profile, pprof__profile, string_table, (char *)""));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_nested_lengths_of_every_width),
		cmocka_unit_test(test_repeated_and_absent_fields),
		cmocka_unit_test(test_signed_and_fixed_numbers),
		cmocka_unit_test(test_proto3_packs_numbers_and_omits_zeros),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
