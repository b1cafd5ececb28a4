/* Maps code in ways that make its file hard to find. Usage: mappings CASE ARGUMENT... */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "burn.h"

static char **arguments;

static void copy_to(int to, const char *path)
{
	int from = open(path, O_RDONLY);

	CHECK(from >= 0 && to >= 0 && sendfile(to, from, NULL, 1 << 30) > 0);
	close(from);
}

/* Copies `source` to `path`, in place and with a constant mtime, as `cp -p` can. */
static void install_file(const char *source, const char *path)
{
	const struct timespec times[2] = {{.tv_sec = 1}, {.tv_sec = 1}};
	int to = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0755);

	copy_to(to, source);
	futimens(to, times);
	close(to);
}

static void *load_library(void *path)
{
	void *library = dlopen(path, RTLD_NOW);

	if (!library)
		errx(EXIT_FAILURE, "%s", dlerror());
	return library;
}

static KEPT void call_library(void *library, const char *ms)
{
	((void (*)(double))dlsym(library, "enter"))(strtod(ms, NULL));
}

static void run_program(const char *path, const char *ms)
{
	if (!fork()) {
		execl(path, path, ms, NULL);
		err(EXIT_FAILURE, "%s", path);
	}
	wait(NULL);
}

/* program|library keep|delete|rewrite|memfd ITERATIONS MILLISECONDS FILE OTHER-FILE */
static KEPT void alternate_files(void)
{
	const char *file_action = arguments[1];

	for (long iteration = 0; iteration < strtol(arguments[2], NULL, 10); iteration++) {
		const char *source = arguments[4 + iteration % 2];
		int memory = memfd_create("binary_variant", 0);
		char path[4096] = "./copy";

		if (strcmp(file_action, "keep") == 0) {
			snprintf(path, sizeof(path), "%s", source);
		} else if (strcmp(file_action, "memfd") == 0) {
			copy_to(memory, source);
			snprintf(path, sizeof(path), "/proc/self/fd/%d", memory);
		} else {
			install_file(source, path);
		}
		if (strcmp(arguments[0], "program") == 0) {
			run_program(path, arguments[3]);
		} else {
			void *library = load_library(path);

			call_library(library, arguments[3]);
			dlclose(library);
		}
		if (strcmp(file_action, "delete") == 0)
			unlink(path);
		close(memory);
	}
}

/* LIBRARY MILLISECONDS: calls it in a child, after its loader thread, file and parent are gone. */
static KEPT void daemonize(void)
{
	pthread_t loader;
	void *library;

	await_test(0);
	install_file(arguments[0], "copy");
	CHECK(!pthread_create(&loader, NULL, load_library, "./copy") &&
	      !pthread_join(loader, &library));
	unlink("copy");
	if (!fork())
		call_library(library, arguments[1]);
}

/* LIBRARY MILLISECONDS: loads it, waits, and calls it. */
static KEPT void load_and_wait(void)
{
	await_test(0);

	void *library = load_library(arguments[0]);

	await_test(0);
	call_library(library, arguments[1]);
}

/* COUNT FILES LIBRARY MILLISECONDS: maps FILES copies COUNT times in total, then calls LIBRARY. */
static KEPT void many(void)
{
	long files = strtol(arguments[1], NULL, 10);
	void *library = load_library(arguments[2]);

	for (long i = 0; i < strtol(arguments[0], NULL, 10); i++) {
		char path[32];

		snprintf(path, sizeof(path), "copy%ld", i % files);
		if (i < files)
			install_file(arguments[2], path);

		int fd = open(path, O_RDONLY);

		CHECK(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) != MAP_FAILED);
		close(fd);
	}
	await_test(0);
	call_library(library, arguments[3]);
}

/* LIBRARY OTHER-LIBRARY MILLISECONDS: swaps them after overflowing the side-band buffer. */
static KEPT void swap_after_overflow(void)
{
	void *library = load_library(arguments[0]);
	int fd = open(arguments[0], O_RDONLY);

	await_test(0);
	call_library(library, arguments[2]);
	for (int i = 0; i < 30000; i++)
		munmap(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0), 4096);
	dlclose(library);
	library = load_library(arguments[1]);
	call_library(library, arguments[2]);
	await_test(0);
	call_library(library, arguments[2]);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(alternate_files),	   CASE(daemonize),
		CASE(load_and_wait),	   CASE(many),
		CASE(swap_after_overflow), {0},
	};

	arguments = argv + 2;
	find_case(cases, argv[1])->run();
	return 0;
}
