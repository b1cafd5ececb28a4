/* return_probes CASE: uses CPU time under uretprobes that it sets on its own functions. */
#include <link.h>
#include <linux/perf_event.h>
#include <setjmp.h>
#include <sys/syscall.h>

#include "burn.h"

enum { BURN_MS = 150, RETURN_PROBE = 1 };

static jmp_buf recovery;

/* The program's code has the same offsets in its file as in memory. */
static void attach_return_probe(void (*function)(void))
{
	extern const char __executable_start[];
	FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "re");
	char *path = realpath("/proc/self/exe", NULL);
	struct perf_event_attr probe = {
		.size = sizeof(probe),
		.config = RETURN_PROBE,
		.uprobe_path = (unsigned long)path,
		.probe_offset = (unsigned long)function - (unsigned long)__executable_start,
	};

	CHECK(type && fscanf(type, "%u", &probe.type) == 1);
	CHECK(syscall(SYS_perf_event_open, &probe, 0, -1, -1, 0) >= 0);
	fclose(type);
	free(path);
}

KEPT void inner(void)
{
	burn(BURN_MS);
}

KEPT void middle(void)
{
	volatile char locals[6000];

	locals[0] = 0;
	inner();
}

KEPT void outer(void)
{
	middle();
}

static KEPT void nested(void)
{
	attach_return_probe(outer);
	attach_return_probe(middle);
	attach_return_probe(inner);
	outer();
}

KEPT void jump_out(void)
{
	longjmp(recovery, 1);
}

/* The kernel keeps jump_out's instance, while outer's return address takes the same slot. */
KEPT void recover(void)
{
	if (!setjmp(recovery))
		jump_out();
	outer();
}

static KEPT void abandoned(void)
{
	attach_return_probe(recover);
	attach_return_probe(jump_out);
	recover();
}

KEPT void leaf(void)
{
	__asm__ volatile("");
}

KEPT void call_leaf(void)
{
	leaf();
}

/* Nearly all CPU time is spent in the probes' traps. */
static KEPT void frequent(void)
{
	attach_return_probe(call_leaf);
	attach_return_probe(leaf);
	for (double end = thread_ms() + BURN_MS; thread_ms() < end;)
		for (int i = 0; i < 100; i++)
			call_leaf();
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(nested), CASE(abandoned), CASE(frequent), {0}};

	find_case(cases, argv[1])->run();
	return 0;
}
