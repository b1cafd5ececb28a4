/* Process and thread lifecycles. Usage: lives CASE [NUMBER [NUMBER]] */
#include <linux/bpf.h>
#include <linux/io_uring.h>
#include <linux/sched.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "burn.h"

static double amount;
static double second_amount;
static char **arguments;

#define BURNER(name)                      \
	static KEPT void name(double ms)  \
	{                                 \
		__asm__("" ::"r"(#name)); \
		burn(ms);                 \
	}

BURNER(ten)
BURNER(thirty)
BURNER(sixty)
BURNER(in_main)
BURNER(in_thread)
BURNER(in_child)
BURNER(in_grandchild)
BURNER(in_late_child)

static pthread_t start_thread(void *(*run)(void *))
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	CHECK(!pthread_create(&thread, &small, run, NULL));
	return thread;
}

/* A constant duration would alias with the sampling period. */
static double randomize_duration(double mean)
{
	return mean * (0.5 + drand48());
}

static void reap_children(void)
{
	while (wait(NULL) > 0)
		continue;
}

static long get_cpu_ms(int who)
{
	struct rusage used;

	getrusage(who, &used);
	return (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000 +
	       (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1000;
}

static void print_cpu_ms(void)
{
	printf("%ld\n", get_cpu_ms(RUSAGE_SELF) + get_cpu_ms(RUSAGE_CHILDREN));
}

static KEPT void spin(void)
{
	in_main(amount);
}

static KEPT void split(void)
{
	for (int iteration = 0; iteration < 10; iteration++) {
		ten(amount * 0.01);
		thirty(amount * 0.03);
		sixty(amount * 0.06);
	}
	print_cpu_ms();
}

/* Runs `amount` children in sequence, each for `second_amount` ms of CPU on average. */
static KEPT void brief(void)
{
	for (int i = 0; i < (int)amount; i++) {
		double ms = randomize_duration(second_amount);

		if (!fork()) {
			in_child(ms);
			_exit(0);
		}
		reap_children();
	}
	print_cpu_ms();
}

static int barrier_pipe[2];

static void wait_at_barrier(void)
{
	char byte;

	CHECK(read(barrier_pipe[0], &byte, 1) == 0);
}

static void *run_blocked_thread(void *unused)
{
	dprintf(STDOUT_FILENO, "%d\n", gettid());
	wait_at_barrier();
	in_thread(amount);
	return NULL;
}

/* Starts a thread, a child and a grandchild before the test releases it, and a child after. */
static KEPT void process_tree(void)
{
	char byte;

	CHECK(!pipe(barrier_pipe));
	if (!fork()) {
		close(barrier_pipe[1]);

		pid_t grandchild = fork();

		wait_at_barrier();
		(grandchild ? in_child : in_grandchild)(amount);
		reap_children();
		_exit(0);
	}

	pthread_t thread = start_thread(run_blocked_thread);

	CHECK(read(STDIN_FILENO, &byte, 1) >= 0);
	close(barrier_pipe[1]);
	if (!fork()) {
		in_late_child(amount);
		_exit(0);
	}
	in_main(amount);
	pthread_join(thread, NULL);
	reap_children();
}

static pthread_t main_thread;

static void *outlive_main(void *unused)
{
	pthread_join(main_thread, NULL);
	await_test(gettid());
	in_thread(amount);
	return NULL;
}

static KEPT void main_exits(void)
{
	main_thread = pthread_self();
	start_thread(outlive_main);
	pthread_exit(NULL);
}

/* Each thread starts the next and exits, so any list of the threads is stale at once. */
static void *start_successor(void *unused)
{
	in_thread(randomize_duration(0.2));
	pthread_detach(start_thread(start_successor));
	return NULL;
}

static KEPT void relay(void)
{
	start_thread(start_successor);
	pthread_exit(NULL);
}

static void *exec_arguments(void *unused)
{
	await_test(getpid());
	execv(arguments[0], arguments);
	err(EXIT_FAILURE, "exec");
}

static KEPT void exec_from_thread(void)
{
	start_thread(exec_arguments);
	pause();
}

/* PID PROGRAM ARGUMENT... */
static KEPT void with_pid(void)
{
	pid_t pid = (pid_t)amount;
	struct clone_args child = {
		.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1};

	if (!syscall(SYS_clone3, &child, sizeof(child))) {
		execv(arguments[1], arguments + 1);
		err(EXIT_FAILURE, "exec");
	}
	CHECK(wait(NULL) == pid);
}

static KEPT void in_vfork(void)
{
	/* NOLINTNEXTLINE(bugprone-unsafe-functions,*.insecureAPI.vfork): the case under test */
	if (!vfork()) {
		await_test(getpid()); /* NOLINT(clang-analyzer-unix.Vfork) */
		in_child(amount);
		_exit(0);
	}
	in_main(amount);
}

/* Executes itself `amount` times. */
static KEPT void exec_loop(void)
{
	char left[16];

	snprintf(left, sizeof(left), "%d", (int)amount - 1);
	if (amount > 0)
		execl(arguments[-2], arguments[-2], "exec_loop", left, NULL);
}

static KEPT void large_exit(void)
{
	size_t size = (size_t)amount << 20;

	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	CHECK(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
		   -1, 0) != MAP_FAILED);
}

/* The kernel's polling thread spins until `sq_thread_idle` expires. */
static KEPT void polled_ring(void)
{
	struct io_uring_params ring = {.flags = IORING_SETUP_SQPOLL, .sq_thread_idle = 60000};
	long fd = syscall(SYS_io_uring_setup, 4, &ring);

	CHECK(fd >= 0);
	while (get_cpu_ms(RUSAGE_SELF) < (long)amount) {
		syscall(SYS_io_uring_enter, fd, 0, 0, IORING_ENTER_SQ_WAKEUP, NULL, 0);
		usleep(20000);
	}
}

/* Sets the thread's name to the filter's `name` while the filter runs. */
static void run_filter(const char *name)
{
	enum { STEPS = 1000 };
	struct bpf_insn steps[STEPS] = {{BPF_LDX | BPF_MEM | BPF_W, BPF_REG_0, BPF_REG_1}};
	union bpf_attr load = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
			       .insn_cnt = STEPS,
			       .insns = (unsigned long)steps,
			       .license = (unsigned long)"BSD"};
	int sockets[2];

	for (int i = 1; i < STEPS - 2; i++)
		steps[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_DIV | BPF_K, .imm = 3};
	steps[STEPS - 2] = (struct bpf_insn){.code = BPF_ALU64 | BPF_AND | BPF_K};
	steps[STEPS - 1] = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};
	snprintf(load.prog_name, sizeof(load.prog_name), "%s", name);

	int filter = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));

	CHECK(filter >= 0 && !socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets));
	CHECK(!setsockopt(sockets[1], SOL_SOCKET, SO_ATTACH_BPF, &filter, sizeof(filter)));
	prctl(PR_SET_NAME, name);
	for (double end = thread_ms() + amount; thread_ms() < end;)
		CHECK(write(sockets[0], "", 1) == 1);
	close(filter);
	close(sockets[0]);
	close(sockets[1]);
}

/* Loads and frees filters. The sleep lets the next filter reuse the previous address. */
static KEPT void socket_filters(void)
{
	for (int iteration = 0; iteration < 6; iteration++) {
		run_filter(iteration % 2 ? "variant_a" : "variant_b");
		usleep(100000);
	}
}

static sem_t all_started;
static sem_t may_end;

/* Each thread starts and joins the next, so all exist while only one runs. */
static void *run_thread_chain(void *unused)
{
	in_thread(second_amount);
	if (--amount > 0) {
		pthread_join(start_thread(run_thread_chain), NULL);
	} else {
		sem_post(&all_started);
		sem_wait(&may_end);
	}
	return NULL;
}

static KEPT void threads(void)
{
	sem_init(&all_started, 0, 0);
	sem_init(&may_end, 0, 0);

	pthread_t first = start_thread(run_thread_chain);

	sem_wait(&all_started);
	await_test(getpid());
	in_main(100);
	sem_post(&may_end);
	pthread_join(first, NULL);
}

static void walk_path(unsigned path, int depth);

static KEPT void left(unsigned path, int depth)
{
	walk_path(path / 2, depth - 1);
}

static KEPT void right(unsigned path, int depth)
{
	walk_path(path >> 1 | 1U << 31, depth - 1);
}

static KEPT void walk_path(unsigned path, int depth)
{
	if (depth)
		(path & 1 ? left : right)(path * 2654435761U, depth);
	else
		in_main(0.1);
}

/* No two samples have the same stack, which is `second_amount` times two frames deep. */
static KEPT void unique_stacks(void)
{
	for (unsigned path = 1; thread_ms() < amount; path++)
		walk_path(path, (int)second_amount);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(spin),
		CASE(split),
		CASE(brief),
		CASE(process_tree),
		CASE(main_exits),
		CASE(relay),
		CASE(exec_from_thread),
		CASE(with_pid),
		CASE(in_vfork),
		CASE(exec_loop),
		CASE(large_exit),
		CASE(polled_ring),
		CASE(socket_filters),
		CASE(threads),
		CASE(unique_stacks),
		{0},
	};

	arguments = argv + 2;
	amount = argc > 2 ? strtod(argv[2], NULL) : 0;
	second_amount = argc > 3 ? strtod(argv[3], NULL) : 0;
	find_case(cases, argv[1])->run();
	return 0;
}
