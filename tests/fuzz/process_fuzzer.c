/* Fuzzes the parser of a line of /proc/PID/maps. */
#include <limits.h>

#include "process/snapshot.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_mapping(const uint8_t *data, size_t size)
{
	static const struct mapping_record prototype;
	scoped(memory) char *line = alloc_copy(data, size);
	scoped(memory) struct mapping_record *mapping = snapshot_parse_line(&prototype, line);

	if (mapping && (strcspn(mapping->path, "\n") != strnlen(mapping->path, PATH_MAX - 1) ||
			!strstr(line, mapping->path)))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_mapping(data, size);
	return 0;
}
