/* unwind_cases CASE [MILLISECONDS]: spends CPU time (200 ms by default) under a known chain of
 * calls. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <ucontext.h>
#endif

/* Not static, so that the compiler makes no copies under other names. */
#define FUNCTION __attribute__((noinline))
#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

enum { PAGE = 4096, OTHER_STACK_SIZE = 1 << 16 };

static volatile sig_atomic_t done;

FUNCTION void spin(void)
{
	while (!done)
		;
}

FUNCTION void middle(void)
{
	spin();
}

FUNCTION void plain(void)
{
	middle();
}

FUNCTION void wide_frame(int depth)
{
	char local[PAGE];

	memset(local, depth, sizeof(local));
	USE(local);
	depth > 1 ? wide_frame(depth - 1) : spin();
	USE(local);
}

FUNCTION void wide(void)
{
	wide_frame(20);
}

FUNCTION void small_frame(int depth)
{
	depth > 1 ? small_frame(depth - 1) : spin();
	USE(0);
}

FUNCTION void deep(void)
{
	small_frame(5000);
}

FUNCTION void huge(void)
{
	char local[128 << 10];

	memset(local, 1, sizeof(local));
	USE(local);
	spin();
}

FUNCTION void holes(void)
{
	char local[64 << 10];

	madvise(local + PAGE - (uintptr_t)local % PAGE, sizeof(local) - PAGE, MADV_DONTNEED);
	spin();
}

FUNCTION __attribute__((noreturn)) void spin_and_exit(void)
{
	spin();
	_exit(0);
}

FUNCTION void ends_in_call(void)
{
	spin_and_exit();
}

FUNCTION void handler(int signal)
{
	spin();
}

FUNCTION void interrupted(void)
{
	struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};

	sigaction(SIGALRM, &action, NULL);
	raise(SIGALRM);
}

static void *allocate_stack(void)
{
	return memset(malloc(OTHER_STACK_SIZE), 0xaa, OTHER_STACK_SIZE);
}

FUNCTION void *thread_main(void *function)
{
	((void (*)(void))function)();
	return NULL;
}

static void run_in_thread(void (*function)(void))
{
	pthread_t thread;

	pthread_create(&thread, NULL, thread_main, (void *)function);
	pthread_join(thread, NULL);
}

FUNCTION void threaded(void)
{
	run_in_thread(plain);
}

FUNCTION void alternate(void)
{
	sigaltstack(&(stack_t){.ss_sp = allocate_stack(), .ss_size = OTHER_STACK_SIZE}, NULL);
	interrupted();
}

FUNCTION void alternate_in_thread(void)
{
	run_in_thread(alternate);
}

FUNCTION void read_clock(void)
{
	struct timespec now;

	while (!done)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

FUNCTION void call_library(void)
{
	/* One of the C library's shortest functions, so that its PLT entry is sampled often. */
	pthread_attr_t attributes;

	while (!done)
		pthread_attr_destroy(&attributes);
}

#ifdef __GLIBC__
FUNCTION void fiber(void)
{
	static ucontext_t outside, inside;

	getcontext(&inside);
	inside.uc_stack = (stack_t){.ss_sp = allocate_stack(), .ss_size = OTHER_STACK_SIZE};
	inside.uc_link = &outside;
	makecontext(&inside, plain, 0);
	swapcontext(&outside, &inside);
}
#endif

#ifdef __x86_64__
#define ASSEMBLY(name, body)                                                                       \
	__asm__(".pushsection .text\n.type " #name ", @function\n" #name ":\n" body ".size " #name \
		", . - " #name "\n.popsection")
#define COUNT_DOWN "mov $100000, %ecx\n1: dec %ecx\njnz 1b\n"

void cfa_in_r11(void), cfa_in_expression(void), bare_leaf(void), bare_caller(void (*)(void));
void switch_stack(void *top, void (*)(void));

ASSEMBLY(cfa_in_r11,
	 ".cfi_startproc\nmov %rsp, %r11\n.cfi_def_cfa_register r11\n"
	 "sub $200, %rsp\nand $-64, %rsp\n" COUNT_DOWN "mov %r11, %rsp\nret\n.cfi_endproc\n");
/* CFA = [rsp + 8 * r9] + 8 */
ASSEMBLY(
	cfa_in_expression,
	".cfi_startproc\nmov %rsp, %rax\n.cfi_def_cfa_register rax\n"
	"sub $200, %rsp\nand $-64, %rsp\nmov $3, %r9d\nmov %rax, (%rsp,%r9,8)\n"
	".cfi_escape 0x0f, 10, 0x77, 0, 0x79, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 8\nxor %eax, %eax\n" COUNT_DOWN
	"mov (%rsp,%r9,8), %rsp\n.cfi_def_cfa rsp, 8\nret\n.cfi_endproc\n");
/* Stores a copy of its return address where a stack scan would find the copy first. */
ASSEMBLY(bare_leaf,
	 "push %rbp\npush 8(%rsp)\nxor %ebp, %ebp\n" COUNT_DOWN "pop %rax\npop %rbp\nret\n");
ASSEMBLY(bare_caller, "push %rbx\nsub $32, %rsp\ncall *%rdi\nadd $32, %rsp\npop %rbx\nret\n");
ASSEMBLY(switch_stack, "lea -8(%rdi), %rsp\njmp *%rsi\n");

FUNCTION void assembly(void)
{
	for (unsigned chance = 1; !done; chance = chance * 1103515245 + 12345) {
		cfa_in_r11();
		cfa_in_expression();
		bare_caller(bare_leaf);
		/* Equal iteration counts would alias with the sampling period. */
		for (volatile unsigned i = chance >> 18; i; i--)
			continue;
	}
}

FUNCTION void bare_fiber(void)
{
	switch_stack((char *)allocate_stack() + OTHER_STACK_SIZE, ends_in_call);
}

/* As in Boost.Context: the fiber's function returns to a call of _exit that no call precedes. */
void start_exiting_fiber(void *top, void (*)(void));
ASSEMBLY(start_exiting_fiber, ".cfi_startproc\nmov %rdi, %rsp\nlea 1f(%rip), %rax\npush %rax\n"
			      "jmp *%rsi\n.cfi_endproc\n1: xor %rdi, %rdi\ncall _exit@PLT\nhlt\n");

FUNCTION void exiting_fiber(void)
{
	start_exiting_fiber((char *)allocate_stack() + OTHER_STACK_SIZE, plain);
}

/*
 * As in OCaml 5: calls function(the old sp) on the stack at `top`, with CFA = [rsp] + 8. The CFI is
 * marked as a signal frame.
 */
void call_on_stack(void *top, void (*function)(void *));
ASSEMBLY(call_on_stack,
	 ".cfi_startproc\n.cfi_signal_frame\nmov %rsp, -16(%rdi)\nlea -16(%rdi), %rsp\n"
	 ".cfi_escape 0x0f, 5, 0x77, 0, 0x06, 0x23, 8\nmov (%rsp), %rdi\ncall *%rsi\n"
	 "mov (%rsp), %rsp\n.cfi_def_cfa rsp, 8\nret\n.cfi_endproc\n");

/* As in stack-growth libraries: the frame pointer still points into the old stack. */
void call_on_segment(void *top, void (*function)(void));
ASSEMBLY(call_on_segment,
	 ".cfi_startproc\npush %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset rbp, -16\nmov %rsp, %rbp\n"
	 ".cfi_def_cfa_register rbp\nmov %rdi, %rsp\ncall *%rsi\nleave\n.cfi_def_cfa rsp, 8\nret\n"
	 ".cfi_endproc\n");

FUNCTION void on_system_stack(void *heap_sp)
{
	spin();
}

FUNCTION void on_heap_stack(void *system_sp)
{
	call_on_stack((char *)system_sp - 8, on_system_stack);
}

FUNCTION void linked(void)
{
	call_on_stack((char *)allocate_stack() + OTHER_STACK_SIZE, on_heap_stack);
}

FUNCTION void linked_in_thread(void)
{
	run_in_thread(linked);
}

FUNCTION void segmented(void)
{
	call_on_segment((char *)allocate_stack() + OTHER_STACK_SIZE, middle);
}

FUNCTION void segmented_in_thread(void)
{
	run_in_thread(segmented);
}

FUNCTION void generated(void)
{
	/* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
	static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
	/* NOLINTNEXTLINE(clang-analyzer-security.MmapWriteExec): it generates code. */
	void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	((void (*)(void (*)(void)))memcpy(page, code, sizeof(code)))(middle);
}
#endif

static void finish(int signal)
{
	done = 1;
}

#define CASE(name)                       \
	if (strcmp(argv[1], #name) == 0) \
	name()

int main(int argc, char **argv)
{
	long milliseconds = argc > 2 ? atol(argv[2]) : 200;
	struct timeval duration = {milliseconds / 1000, milliseconds % 1000 * 1000};

	signal(SIGPROF, finish);
	setitimer(ITIMER_PROF, &(struct itimerval){.it_value = duration}, NULL);
	CASE(plain);
	CASE(wide);
	CASE(deep);
	CASE(huge);
	CASE(holes);
	CASE(ends_in_call);
	CASE(interrupted);
	CASE(threaded);
	CASE(alternate);
	CASE(alternate_in_thread);
	CASE(read_clock);
	CASE(call_library);
#ifdef __GLIBC__
	CASE(fiber);
#endif
#ifdef __x86_64__
	CASE(assembly);
	CASE(bare_fiber);
	CASE(exiting_fiber);
	CASE(linked);
	CASE(linked_in_thread);
	CASE(segmented);
	CASE(segmented_in_thread);
	CASE(generated);
#endif
	return !done;
}
