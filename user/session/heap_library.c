#include "session/heap_library.h"

#include <inttypes.h>
#include <string.h>

#include "abi/heap_interval.h"
#include "base/alloc.h"
#include "base/scope.h"

#define LIBRARY_NAME "libunspool-heap.so"

struct error *heap_library_find(char **path)
{
	scoped(memory) char *directory = realpath("/proc/self/exe", nullptr);

	if (!directory)
		return error_from_errno("cannot resolve /proc/self/exe");
	*strrchr(directory, '/') = '\0';

	scoped(memory) char *built = alloc_printf("%s/" LIBRARY_NAME, directory);
	scoped(memory) char *installed = alloc_printf("%s/../lib/unspool/" LIBRARY_NAME, directory);
	scoped(memory) char *found = realpath(built, nullptr) ?: realpath(installed, nullptr);

	if (!found)
		return error_create(ENOENT, "cannot find %s or %s", built, installed);
	if (strpbrk(found, " :"))
		return error_create(EINVAL, "LD_PRELOAD cannot hold a space or colon, got '%s'",
				    found);
	*path = TAKE(found);
	return nullptr;
}

static void prepend_to_variable(const char *name, const char *item)
{
	const char *rest = getenv(name) ?: "";
	scoped(memory) char *value = alloc_printf("%s%s%s", item, *rest ? ":" : "", rest);

	setenv(name, value, true);
}

void heap_library_set_environment(const char *path, uint64_t interval)
{
	scoped(memory) char *interval_text = alloc_printf("%" PRIu64, interval);

	/* It must precede an allocator that is preloaded too. */
	prepend_to_variable("LD_PRELOAD", path);
	/* AddressSanitizer would refuse to start after another library. */
	prepend_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
	setenv(HEAP_INTERVAL_VARIABLE, interval_text, true);
}
