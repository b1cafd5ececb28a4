/* A short program that runs code which is hard to unwind. For single-stepping. */
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static volatile long sink;
static jmp_buf escape;

static int compare_values(const void *left, const void *right)
{
	return *(const int *)left - *(const int *)right;
}

KEEP static void use_library(void)
{
	int numbers[] = {5, 3, 9, 1, 7, 2};
	char *text = malloc(64);
	struct timespec now;

	qsort(numbers, sizeof(numbers) / sizeof(*numbers), sizeof(*numbers), compare_values);
	clock_gettime(CLOCK_MONOTONIC, &now);
	snprintf(text, 64, "%g %d %s", 1.5 + (double)sink, numbers[0], "text");
	sink += (long)strtod(text, NULL) + (long)strlen(text);
	free(text);
}

KEEP static void use_dynamic_frame(size_t size)
{
	_Alignas(64) char aligned[64];
	char *varying = alloca(size);

	__asm__ volatile("" : : "r"(aligned), "r"(varying) : "memory");
	use_library();
}

KEEP __attribute__((noreturn)) static void jump_out(void)
{
	longjmp(escape, 1);
}

KEEP static void end_in_call(void)
{
	sink++;
	jump_out();
}

static void handle_signal(int signal)
{
	sink += getppid();
}

static void handle_with_info(int signal, siginfo_t *info, void *context)
{
	sink += getppid();
}

KEEP static void take_signals(void)
{
	enum { SIZE = 1 << 15 };
	stack_t stack = {.ss_size = SIZE};
	struct sigaction plain = {.sa_handler = handle_signal};
	struct sigaction alternate = {.sa_sigaction = handle_with_info,
				      .sa_flags = SA_SIGINFO | SA_ONSTACK};

	stack.ss_sp = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	sigaltstack(&stack, NULL);
	sigaction(SIGUSR1, &plain, NULL);
	sigaction(SIGUSR2, &alternate, NULL);
	raise(SIGUSR1);
	raise(SIGUSR2);
}

static void *run_thread(void *argument)
{
	use_dynamic_frame(sink % 16 + 100);
	take_signals();
	return NULL;
}

__attribute__((constructor)) static void run_constructor(void)
{
	sink += getpid();
}

static void run_exit_handler(void)
{
	sink += getpid();
}

int main(void)
{
	pthread_t thread;

	atexit(run_exit_handler);
	use_dynamic_frame(sink % 16 + 40);
	if (!setjmp(escape))
		end_in_call();
	take_signals();
	return pthread_create(&thread, NULL, run_thread, NULL) || pthread_join(thread, NULL);
}
