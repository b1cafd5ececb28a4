#include "profile/origin.h"

#include <string.h>

#include "base/alloc.h"
#include "unit.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define NODE "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
#define UID "6b1f0c2e-91aa-4d0b-8c1d-3f5e7a9b2c4d"
#define SYSTEMD_UID "6b1f0c2e_91aa_4d0b_8c1d_3f5e7a9b2c4d"
#define STATIC_UID "6b1f0c2e91aa4d0b8c1d3f5e7a9b2c4d"
#define POD_SLICE "kubepods-burstable-pod" SYSTEMD_UID ".slice"

static void test_origin_is_parsed_from_path(void **state)
{
	static const struct {
		const char *path, *unit, *container, *pod;
	} cases[] = {
		{"", "", "", ""},
		{"/", "", "", ""},
		{"/system.slice", "", "", ""},
		{"/system.slice/postgresql@15-main.service/", "postgresql@15-main.service", "", ""},
		{"/user.slice/user-1000.slice/user@1000.service/app.slice/foot.scope", "foot.scope",
		 "", ""},
		{"/system.slice/podman.service", "podman.service", "", ""},
		{"/docker/" ID, "", ID, ""},
		{"/docker/" NODE "/docker/" ID, "", ID, ""},
		{"/docker/" ID "0", "", "", ""},
		{"/system.slice/docker-" ID ".scope", "docker-" ID ".scope", ID, ""},
		{"/libpod_parent/libpod-" ID, "", ID, ""},
		{"/machine.slice/libpod-" ID ".scope/container", "libpod-" ID ".scope", ID, ""},
		{"/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope", "", ""},
		{"/machine.slice/machine-libpod_pod_" ID ".slice", "", "", ""},
		{"/kubepods/besteffort/pod" UID "/" ID, "", ID, UID},
		{"/kubepods/pod" STATIC_UID "/crio-" ID, "", ID, STATIC_UID},
		{"/kubepods.slice/" POD_SLICE "/cri-containerd-" ID ".scope",
		 "cri-containerd-" ID ".scope", ID, UID},
		{"/kubepods.slice/" POD_SLICE "/crio-" ID ".scope", "crio-" ID ".scope", ID, UID},
		{"/system.slice/containerd.service/" POD_SLICE ":cri-containerd:" ID,
		 "containerd.service", ID, UID},
		{"/docker/" NODE "/kubepods/pod" UID, "", "", UID},
		{"/tripod" UID, "", "", ""},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct origin origin = origin_parse_cgroup(cases[i].path);

		assert_string_equal(origin.systemd_unit, cases[i].unit);
		assert_string_equal(origin.container_id, cases[i].container);
		assert_string_equal(origin.pod_uid, cases[i].pod);
	}
}

static void test_overlong_component_is_ignored(void **state)
{
	char path[1000] = "/a.service/";
	size_t start = strlen(path);

	memset(path + start, 'x', 900);
	memcpy(path + start + 900, ".service", sizeof(".service"));
	assert_string_equal(origin_parse_cgroup(path).systemd_unit, "a.service");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_origin_is_parsed_from_path),
		cmocka_unit_test(test_overlong_component_is_ignored),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
