#include "symbol/child/download.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <fcntl.h>

#include "base/log.h"
#include "symbol/child/confine.h"

#define ROOT_CACHE "/var/cache/unspool"

struct downloader {
	typeof(debuginfod_begin) *begin;
	typeof(debuginfod_find_debuginfo) *find;
	debuginfod_client *client;
};

/* "nobody" must not write in the home directory of root or of the invoking user. */
static struct error *prepare_cache(void)
{
	if (geteuid() != 0 || getenv(DEBUGINFOD_CACHE_PATH_ENV_VAR))
		return nullptr;
	if (mkdir(ROOT_CACHE, 0700) == 0 && lchown(ROOT_CACHE, NOBODY_ID, NOBODY_ID))
		return error_from_errno("cannot change the owner of " ROOT_CACHE " to uid %d",
					NOBODY_ID);
	setenv(DEBUGINFOD_CACHE_PATH_ENV_VAR, ROOT_CACHE, 1);
	return nullptr;
}

struct error *downloader_create(struct downloader **out)
{
	void *library = dlopen(DEBUGINFOD_SONAME, RTLD_LAZY);
	struct downloader downloader = {0};

	if (library) {
		downloader.begin = dlsym(library, "debuginfod_begin");
		downloader.find = dlsym(library, "debuginfod_find_debuginfo");
	}
	if (!downloader.begin || !downloader.find)
		return error_create(ENOENT, "--debuginfod needs " DEBUGINFOD_SONAME
					    " (package libdebuginfod1)");
	TRY(prepare_cache());
	*out = alloc_copy(&downloader, sizeof(downloader));
	return nullptr;
}

struct elf_file *downloader_fetch(struct downloader *downloader, const struct build_id *id)
{
	scoped(elf_file) struct elf_file *elf = nullptr;

	if (!downloader->client)
		downloader->client = downloader->begin();
	if (!downloader->client || !id->size)
		return nullptr;

	int fd = downloader->find(downloader->client, id->bytes, id->size, nullptr);

	if (fd < 0 || log_debug_error(elf_file_open(fd, &elf)) ||
	    !build_id_equal(id, &elf->build_id))
		return nullptr;
	return TAKE(elf);
}
