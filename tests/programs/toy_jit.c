/*
 * A JIT that reuses one address: main -> run -> generated code -> work_N, under the name code_N.
 * Arguments: how it lists its code (see list_code), then milliseconds of CPU for each of 3 turns.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef __aarch64__
/* stp x29, x30, [sp, -16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 16; ret */
static const uint32_t code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#else
/* push rbp; mov rbp, rsp; call rdi; pop rbp; ret */
static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#endif

/* The bytes around the code differ in each turn, as those of other code would. */
enum { LISTED_SIZE = 64, CODE_AT = 24 };

static uint64_t budget_ns;
static volatile uint64_t total;

static uint64_t now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

#define DEFINE_WORK(turn)                                                \
	__attribute__((noinline)) static void work_##turn(void)          \
	{                                                                \
		uint64_t end = now(CLOCK_THREAD_CPUTIME_ID) + budget_ns; \
		while (now(CLOCK_THREAD_CPUTIME_ID) < end)               \
			for (int i = 0; i < 50000; i++)                  \
				total += (turn) + 1;                     \
	}

DEFINE_WORK(0)
DEFINE_WORK(1)
DEFINE_WORK(2)

static void put(FILE *file, uint32_t low, uint32_t high)
{
	fwrite((uint32_t[]){low, high}, sizeof(uint32_t), 2, file);
}

static void put_word(FILE *file, uint64_t word)
{
	fwrite(&word, sizeof(word), 1, file);
}

static FILE *open_listing(const char *mode)
{
	char path[64];

	snprintf(path, sizeof(path), strstr(mode, "dump") ? "jit-%d.dump" : "/tmp/perf-%d.map",
		 getpid());

	FILE *file = strstr(mode, "none") ? tmpfile() : fopen(path, "w+");

	if (!file || (strstr(mode, "foreign") && fchown(fileno(file), 12345, 12345)))
		exit(1);
	if (!strstr(mode, "dump"))
		return file;
	if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0) == MAP_FAILED)
		exit(1);
	put(file, 0x4a695444, 1);
	put(file, 40, 0);
	put(file, 0, getpid());
	put_word(file, now(CLOCK_MONOTONIC));
	put_word(file, 0);
	return file;
}

static void dump_code(FILE *file, const char *name, uintptr_t address, int line)
{
	put(file, 2, 56);
	put_word(file, now(CLOCK_MONOTONIC));
	put_word(file, address);
	put_word(file, 1);
	put_word(file, address);
	put(file, line, 0);
	fwrite("toy.src", 1, 8, file);

	put(file, 0, 56 + strlen(name) + 1 + LISTED_SIZE);
	put_word(file, now(CLOCK_MONOTONIC));
	put(file, getpid(), getpid());
	put_word(file, address);
	put_word(file, address);
	put_word(file, LISTED_SIZE);
	put_word(file, line);
	fwrite(name, 1, strlen(name) + 1, file);
	fwrite((void *)address, 1, LISTED_SIZE, file);
}

/* The mode has "map", "dump" or "none", and may add "buffered", "once" or "foreign". */
static void list_code(FILE *file, const char *mode, uintptr_t address, int turn)
{
	char name[16];

	if (turn && strstr(mode, "once"))
		return;
	snprintf(name, sizeof(name), "code_%d", turn);
	if (strstr(mode, "dump"))
		dump_code(file, name, address, 10 + turn);
	else
		fprintf(file, "%lx %x %s\n", address, LISTED_SIZE, name);
	if (strstr(mode, "once"))
		fputc('0', file); /* as if the rest were still in a buffer */
	if (!strstr(mode, "buffered"))
		fflush(file);
}

__attribute__((noinline)) static void run(void *generated, void (*work)(void))
{
	((void (*)(void (*)(void)))generated)(work);
}

int main(int count, char **arguments)
{
	void (*const works[])(void) = {work_0, work_1, work_2};
	/* NOLINTNEXTLINE(clang-analyzer-security.MmapWriteExec): it generates code. */
	char *page = mmap((void *)0x70000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

	if (count < 3 || page == MAP_FAILED)
		return 1;

	FILE *file = open_listing(arguments[1]);

	budget_ns = strtoul(arguments[2], NULL, 10) * 1000000;
	for (int turn = 0; turn < 3; turn++) {
		memset(page, turn + 1, LISTED_SIZE);
		memcpy(page + CODE_AT, code, sizeof(code));
		__builtin___clear_cache(page, page + LISTED_SIZE);
		list_code(file, arguments[1], (uintptr_t)page, turn);
		run(page + CODE_AT, works[turn]);
	}
	return fclose(file);
}
