/* Calls a function that has a USDT probe a known number of times, in various processes. */
#define _SDT_HAS_SEMAPHORES 1
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOT_INLINED __attribute__((noipa))

__attribute__((section(".probes"),
	       visibility("hidden"))) volatile unsigned short demo_hit_semaphore;

NOT_INLINED void probed_function(int value)
{
	if (demo_hit_semaphore)
		STAP_PROBE1(demo, hit, value);
}

NOT_INLINED void *call_ten_times(void *unused)
{
	for (int i = 0; i < 10; i++)
		probed_function(i);
	return unused;
}

static void call_in_thread(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, call_ten_times, NULL);
	pthread_join(thread, NULL);
}

/* 10 calls each in this process, a thread, a forked child and an executed child. */
static void call_in_descendants(char *program)
{
	call_ten_times(NULL);
	call_in_thread();
	for (int should_execute = 0; should_execute < 2; should_execute++) {
		if (!fork()) {
			if (should_execute)
				execl(program, program, "once", NULL);
			call_ten_times(NULL);
			_exit(0);
		}
		wait(NULL);
	}
}

/* For each byte of input, makes 40 calls and prints whether this process has a probe. */
static void serve(char *program)
{
	unsigned original_code = *(volatile unsigned *)probed_function;

	printf("%d\n", getpid());
	for (fflush(stdout); getchar() != EOF; fflush(stdout)) {
		int is_probed = *(volatile unsigned *)probed_function != original_code ||
				demo_hit_semaphore;

		call_in_descendants(program);
		puts(is_probed ? "probed" : "unmodified");
	}
}

static void call_in_library(const char *path_suffix)
{
	char path[4096];

	/* A full path among the arguments would be searched before the command starts. */
	snprintf(path, sizeof(path), "/%s", path_suffix);
	/* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the test names the library */
	((void *(*)(void *))dlsym(dlopen(path, RTLD_NOW), "call_ten_times"))(NULL);
}

int main(int count, char **arguments)
{
	if (strcmp(arguments[1], "once") == 0)
		call_ten_times(NULL);
	else if (strcmp(arguments[1], "descendants") == 0)
		call_in_descendants(arguments[0]);
	else if (strcmp(arguments[1], "serve") == 0)
		serve(arguments[0]);
	else
		call_in_library(arguments[2]);
	return 0;
}
