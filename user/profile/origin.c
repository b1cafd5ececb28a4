#include "profile/origin.h"

#include <stdio.h>
#include <string.h>

#define HEX_DIGITS "0123456789abcdef"

enum { CONTAINER_ID_LENGTH = 64, UUID_LENGTH = 36, STATIC_POD_UID_LENGTH = 32 };

/* Returns the length of `name`, excluding `suffix` if `name` ends with it. */
static size_t get_stem_length(const char *name, const char *suffix)
{
	size_t length = strlen(name);
	size_t stem = length - strlen(suffix);

	return length > strlen(suffix) && strcmp(name + stem, suffix) == 0 ? stem : length;
}

static void parse_unit(const char *name, struct origin *origin)
{
	if (name[get_stem_length(name, ".service")] || name[get_stem_length(name, ".scope")])
		snprintf(origin->systemd_unit, sizeof(origin->systemd_unit), "%s", name);
}

/* "podUID" under cgroupfs; "kubepods-burstable-podUID.slice", with "_" for "-", under systemd. */
static void parse_pod(const char *name, struct origin *origin)
{
	for (const char *pod = name; (pod = strstr(pod, "pod")); pod++) {
		const char *uid = pod + strlen("pod");
		size_t length = strspn(uid, HEX_DIGITS "-_");

		if ((pod != name && pod[-1] != '-') || (uid[length] && uid[length] != '.') ||
		    (length != UUID_LENGTH && length != STATIC_POD_UID_LENGTH))
			continue;
		for (size_t i = 0; i < length; i++)
			origin->pod_uid[i] = uid[i] == '_' ? '-' : uid[i];
		origin->pod_uid[length] = '\0';
		/* A container above a pod in the path is the Kubernetes node itself. */
		origin->container_id[0] = '\0';
	}
}

/* "ID", "RUNTIME-ID", "RUNTIME-ID.scope" or "SLICE:RUNTIME:ID". conmon only watches a container. */
static void parse_container(const char *name, struct origin *origin)
{
	size_t length = get_stem_length(name, ".scope");

	if (length < CONTAINER_ID_LENGTH || strstr(name, "conmon-"))
		return;

	const char *id = name + length - CONTAINER_ID_LENGTH;

	if ((id == name || id[-1] == '-' || id[-1] == ':') &&
	    strspn(id, HEX_DIGITS) == CONTAINER_ID_LENGTH)
		memcpy(origin->container_id, id, CONTAINER_ID_LENGTH);
}

struct origin origin_parse_cgroup(const char *path)
{
	struct origin origin = {0};

	while (*path) {
		size_t length = strcspn(path, "/");
		char name[NAME_MAX + 1] = "";

		if (length <= NAME_MAX)
			memcpy(name, path, length);
		parse_unit(name, &origin);
		parse_pod(name, &origin);
		parse_container(name, &origin);
		path += length + (path[length] == '/');
	}
	return origin;
}
