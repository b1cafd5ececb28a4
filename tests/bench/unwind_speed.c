/*
 * unwind_speed [FILE...]
 *
 * The CPU time of unwinding a real stack of this process, warm, alone and with its frames and the
 * stack interned; of a load from cold memory; and for each file, of loading its table and of a
 * lookup that misses the rule cache.
 */
#include <ucontext.h>

#include "../tools/live_code.h"
#include "base/clock.h"
#include "pipeline/interner.h"
#include "unwind/cfi/entry.h"
#include "unwind/site_rule.h"

enum { DEPTH = 48, ITERATION_COUNT = 200000, MISSES = 200000, COPY_SIZE = 1 << 16 };

static double get_cpu_time_ns(void)
{
	return (double)clock_read(CLOCK_THREAD_CPUTIME_ID);
}

static void time_misses(const char *path)
{
	scoped(elf_file) struct elf_file *elf = nullptr;
	scoped(cfi_table) struct cfi_table *table = nullptr;
	scoped(vector) VECTOR(uint64_t) addresses = {0};
	struct rule_cache cache;
	struct fde fde;

	exit_on_error(elf_file_open(open(path, O_RDONLY), &elf));

	const Elf64_Shdr *text = elf_file_find_section(elf, ".text");
	double start = get_cpu_time_ns();

	exit_on_error(cfi_table_create(elf, nullptr, &table));
	printf("%s: %.2f ms to load", path, (get_cpu_time_ns() - start) / 1e6);
	for (int i = 0; text && i < MISSES; i++) {
		uint64_t address = text->sh_addr + random() % text->sh_size;

		if (cfi_table_find(table, address, &fde))
			vector_push(&addresses, address);
	}

	struct walk walk = {.arch = get_file_arch(elf), .cache = &cache, .budget = INT64_MAX};
	struct site site = {.kind = SITE_INTERRUPTED, .region = {.table = table, .serial = 1}};

	rule_cache_init(&cache);
	start = get_cpu_time_ns();
	vector_for_each(address, &addresses) {
		site.pc = *address;
		site_rule_derive(&walk, &site);
	}
	printf(", %.0f ns a miss\n", (get_cpu_time_ns() - start) / (double)addresses.count);
	rule_cache_deinit(&cache);
}

/* Measures a load from a cache line last used before a poll interval, as in a real walk. */
static void time_cold_loads(void)
{
	enum { LINES = (8 << 20) / CACHE_LINE_SIZE, LOADS = 1000, SLEEPS = 20 };
	scoped(memory) struct line {
		uint32_t next;
		char unused[CACHE_LINE_SIZE - sizeof(uint32_t)];
	} *lines = alloc_zeroed(LINES, sizeof(*lines));
	volatile uint32_t index = 0;
	double total = 0;

	/* This recurrence visits every line, in an order that no prefetcher follows. */
	for (uint32_t i = 0; i < LINES; i++)
		lines[i].next = (i * 1664525 + 1013904223) % LINES;
	for (int sleeps = 0; sleeps < SLEEPS; sleeps++) {
		usleep(100000);

		double start = get_cpu_time_ns();

		for (int i = 0; i < LOADS; i++)
			index = lines[index].next;
		total += get_cpu_time_ns() - start;
	}
	printf("a load that misses the caches: %.0f ns\n", total / (SLEEPS * LOADS));
}

#ifdef __x86_64__

static uint64_t registers[17];
static uint8_t stack_copy[COPY_SIZE];
static struct stack_window window = {.bytes = stack_copy};

__attribute__((noinline)) static void take_sample(void)
{
	static const int greg_indices[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
					   REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
					   REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
	static ucontext_t context;

	getcontext(&context);
	for (size_t i = 0; i < ARRAY_SIZE(greg_indices); i++)
		registers[i] = context.uc_mcontext.gregs[greg_indices[i]];
	window.address = context.uc_mcontext.gregs[REG_RSP];
	window.size = live_read_memory(getpid(), window.address, COPY_SIZE, stack_copy);
}

/* Every frame has a return address of its own, so none of them shares a rule. */
__attribute__((noinline)) static void recurse_to_depth(int depth)
{
#define LEVEL(n)                               \
	case n:                                \
		recurse_to_depth(depth - 1);   \
		__asm__ volatile("nop # " #n); \
		break;
#define LEVELS(n)   \
	LEVEL(n##0) \
	LEVEL(n##1) LEVEL(n##2) LEVEL(n##3) LEVEL(n##4) LEVEL(n##5) LEVEL(n##6) LEVEL(n##7)
	switch (depth) {
		/* NOLINTNEXTLINE(bugprone-branch-clone): each case needs its own call site */
		LEVELS(01)
		LEVELS(02) LEVELS(03) LEVELS(04) LEVELS(05) LEVELS(06) default : take_sample();
		__asm__ volatile("");
	}
}

static struct frame describe_frame(struct code_owner *owner, uint64_t address,
				   struct naming *naming)
{
	return (struct frame){.address = address, .name = profile_add_string(naming->profile, "f")};
}

static enum lookup find_owned_region(struct code_source *source, uint64_t address,
				     struct code_region *out)
{
	static struct code_owner owners[64];
	enum lookup lookup = live_find_region(source, address, out);

	if (lookup == LOOKUP_FOUND && out->serial < ARRAY_SIZE(owners)) {
		owners[out->serial] = (struct code_owner){describe_frame, .serial = out->serial};
		out->owner = &owners[out->serial];
	}
	return lookup;
}

/* Interns `result` as a recording does, including the copy into the queue. */
static void intern_sample(struct interner *interner, struct queued *entry,
			  struct unwind_result result)
{
	entry->sample.frame_count = result.count;
	memcpy(entry->frames, result.frames, result.count * sizeof(*result.frames));
	interner_add(interner, entry);
}

static void time_warm_stack(void)
{
	scoped(live_code) struct live_code code = live_code_make(getpid());
	scoped(unwinder) struct unwinder *unwinder = unwinder_create();
	scoped(profile) struct profile *profile = profile_create();
	struct interner interner = {.naming = {profile, .generation = 1}};
	struct process_metadata process = {0};
	scoped(memory) struct queued *entry =
		alloc_zeroed(1, sizeof(*entry) + sizeof(struct unwound_frame[2 * DEPTH]));
	struct unwind_input input = {UNWIND_X86_64, registers, .windows = &window,
				     .window_count = 1};
	void (*volatile opaque)(int) = recurse_to_depth;

	entry->sample.process = &process;
	code.source.find_region = find_owned_region;
	opaque(DEPTH + 7);

	struct unwind_result result = unwinder_run(unwinder, &input, &code.source);

	if (result.status != STACK_COMPLETE || result.count > DEPTH * 2)
		errx(1,
		     "expected a complete stack of at most %d frames, got status %d and %zu frames",
		     DEPTH * 2, result.status, result.count);
	for (int interning = 0; interning < 2; interning++) {
		double start = get_cpu_time_ns();

		for (int i = 0; i < ITERATION_COUNT; i++) {
			result = unwinder_run(unwinder, &input, &code.source);
			if (interning)
				intern_sample(&interner, entry, result);
		}
		printf("%zu frames, %s: %.1f ns a frame\n", result.count,
		       interning ? "unwound and interned" : "unwound",
		       (get_cpu_time_ns() - start) / ITERATION_COUNT / (double)result.count);
	}
	interner_clear_ids(&interner);
}

#endif

int main(int argc, char **argv)
{
#ifdef __x86_64__
	time_warm_stack();
#endif
	time_cold_loads();
	for (int i = 1; i < argc; i++)
		time_misses(argv[i]);
	return 0;
}
