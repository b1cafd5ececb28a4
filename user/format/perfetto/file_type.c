#include "format/perfetto/file_type.h"

#include <ctype.h>

#include "base/scope.h"
#include "format/perfetto/decoder.h"
#include "format/perfetto/schema.h"

/* Our first packet has a one-byte length and starts with its clock snapshot. */
enum { SNAPSHOT_TAG = PERFETTO__TRACE_PACKET__DATA_CLOCK_SNAPSHOT << 3 | 2 };

#define LEGACY_PPROF_DESCRIPTION "a legacy pprof profile; convert it with go tool pprof -proto"

static const struct {
	const char *magic;
	const char *description;
} signatures[] = {
	{"heap profile:", LEGACY_PPROF_DESCRIPTION},
	{"--- ", LEGACY_PPROF_DESCRIPTION},
	{"\x28\xb5\x2f\xfd", "zstd data; if it is a trace, decompress it first"},
	{"\3757zXZ", "xz data; if it is a trace, decompress it first"},
	{"PK\3\4", "a zip archive"},
	{"\177ELF", "an ELF program or library; to profile a program, use unspool record"},
};

static bool is_text(struct reader start)
{
	for (const uint8_t *byte = start.at; byte < start.end; byte++)
		if (*byte < ' ' && !isspace(*byte))
			return false;
	return true;
}

static const char *describe_text(struct reader text)
{
	while (reader_get_remaining(&text) > 1 && isspace(*text.at))
		text.at++;
	if (*text.at == '<')
		return "HTML or SVG; open it in a browser";
	return *text.at == '{' || *text.at == '[' ? "JSON" :
						    "text, but not folded stacks ('main;work 12')";
}

static const char *describe_file_type(struct reader start)
{
	for (size_t i = 0; i < ARRAY_SIZE(signatures); i++)
		if (reader_get_remaining(&start) >= strlen(signatures[i].magic) &&
		    memcmp(start.at, signatures[i].magic, strlen(signatures[i].magic)) == 0)
			return signatures[i].description;
	if (is_text(start))
		return describe_text(start);
	if (*start.at == PACKET_TAG)
		return "protobuf data, such as another program's Perfetto trace; try https://ui.perfetto.dev";
	return "binary data of an unknown kind";
}

struct error *file_type_check_version(uint32_t version)
{
	if (version <= FORMAT_VERSION)
		return nullptr;
	return error_create(
		ENOTSUP,
		"it has trace format version %u, and this unspool reads up to %d; use a newer unspool",
		version, FORMAT_VERSION);
}

struct error *file_type_check(struct reader start, bool is_gzip)
{
	scoped(decoder) struct decoder decoder = {0};
	struct reader rest = start;

	if (!reader_get_remaining(&start))
		return error_create(EINVAL, "it is empty");

	struct reader first = decoder_read_field(&rest);
	const Perfetto__Trace *trace =
		decoder_unpack(&decoder, &perfetto__trace__descriptor, first);
	const Unspool__Note *note = trace && trace->packet ? trace->packet->note : nullptr;

	if (note && note->kind_case == UNSPOOL__NOTE__KIND_FORMAT_VERSION)
		return file_type_check_version(note->format_version);
	if (rest.failed && *start.at == PACKET_TAG &&
	    (reader_get_remaining(&start) < 3 || start.at[2] == SNAPSHOT_TAG))
		return error_create(EINVAL, "it is truncated before its first event");
	return error_create(EINVAL, "it is not an unspool trace, and seems to be %s%s",
			    is_gzip ? "gzip-compressed " : "", describe_file_type(start));
}
