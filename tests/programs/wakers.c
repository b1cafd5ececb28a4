/*
 * Waits with known wakers. Usage: wakers pairs|broadcast|outlier COUNT
 *
 *   pairs      COUNT rounds of each of: a mutex, a pipe, a condition variable, a child, a timer
 *   broadcast  one system call wakes COUNT threads
 *   outlier    COUNT requests, of which one in 200 waits 50 ms for a mutex
 */
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa)) static

enum { HOLD_TIME_US = 2000, THREAD_STACK_SIZE = 64 << 10 };

static pthread_mutex_t table_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t queue_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static int pipe_fds[2];
static int count;
static int job_count;
static atomic_int is_released;
static atomic_int is_finished;
static atomic_int started_count;

static void check(int condition)
{
	if (!condition)
		abort();
}

static void spin_for(double seconds)
{
	struct timespec start;
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &start);
	do
		clock_gettime(CLOCK_MONOTONIC, &now);
	while ((double)(now.tv_sec - start.tv_sec) + (double)(now.tv_nsec - start.tv_nsec) / 1e9 <
	       seconds);
}

static pthread_t start_thread(void *(*run)(void *), const char *name)
{
	pthread_attr_t attributes;
	pthread_t thread;

	check(!pthread_attr_init(&attributes) &&
	      !pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE) &&
	      !pthread_create(&thread, &attributes, run, nullptr));
	pthread_setname_np(thread, name);
	return thread;
}

FUNCTION void sleep_in_timer(void)
{
	check(!usleep(HOLD_TIME_US));
}

FUNCTION void release_table(void)
{
	check(!pthread_mutex_unlock(&table_mutex));
}

FUNCTION void acquire_table(void)
{
	check(!pthread_mutex_lock(&table_mutex));
}

FUNCTION void send_byte(void)
{
	check(write(pipe_fds[1], "x", 1) == 1);
}

FUNCTION void receive_byte(void)
{
	char byte;

	check(poll(&(struct pollfd){pipe_fds[0], POLLIN}, 1, -1) == 1 &&
	      read(pipe_fds[0], &byte, 1) == 1);
}

FUNCTION void post_job(void)
{
	pthread_mutex_lock(&queue_mutex);
	job_count++;
	pthread_mutex_unlock(&queue_mutex);
	check(!pthread_cond_signal(&queue_condition));
}

FUNCTION void take_job(void)
{
	pthread_mutex_lock(&queue_mutex);
	while (!job_count)
		pthread_cond_wait(&queue_condition, &queue_mutex);
	job_count--;
	check(!pthread_mutex_unlock(&queue_mutex));
}

FUNCTION void wait_for_child(void)
{
	pid_t pid = fork();

	if (!pid) {
		sleep_in_timer();
		_exit(0);
	}
	check(waitpid(pid, nullptr, 0) == pid);
}

static void *run_waker(void *)
{
	for (int i = 0; i < count; i++) {
		pthread_mutex_lock(&table_mutex);
		pthread_barrier_wait(&barrier);
		sleep_in_timer();
		release_table();
		sleep_in_timer();
		send_byte();
		sleep_in_timer();
		post_job();
		pthread_barrier_wait(&barrier);
	}
	return nullptr;
}

/* Timers interrupt this thread, both in user code and in a system call. */
static void *run_spinner(void *)
{
	while (!is_finished)
		getppid();
	return nullptr;
}

static void run_pairs(void)
{
	cpu_set_t cpus = {};

	CPU_SET(sched_getcpu(), &cpus);
	check(!sched_setaffinity(0, sizeof(cpus), &cpus) && !pipe(pipe_fds));
	pthread_barrier_init(&barrier, nullptr, 2);

	pthread_t spinner = start_thread(run_spinner, "spinner");
	pthread_t waker = start_thread(run_waker, "waker");

	for (int i = 0; i < count; i++) {
		pthread_barrier_wait(&barrier);
		acquire_table();
		pthread_mutex_unlock(&table_mutex);
		receive_byte();
		take_job();
		pthread_barrier_wait(&barrier);
		wait_for_child();
	}
	is_finished = 1;
	pthread_join(waker, nullptr);
	pthread_join(spinner, nullptr);
}

FUNCTION void *wait_for_release(void *)
{
	started_count++;
	while (!is_released)
		syscall(SYS_futex, &is_released, FUTEX_WAIT_PRIVATE, 0, nullptr);
	return nullptr;
}

FUNCTION void release_all(void)
{
	is_released = 1;
	printf("%ld\n", syscall(SYS_futex, &is_released, FUTEX_WAKE_PRIVATE, INT_MAX));
}

/* Prints the number of threads that were woken. */
static void run_broadcast(void)
{
	pthread_t *threads = calloc(count, sizeof(*threads));

	check(threads != nullptr);
	for (int i = 0; i < count; i++)
		threads[i] = start_thread(wait_for_release, "waiter");
	while (started_count < count)
		sleep_in_timer();
	usleep(200000); /* longer than the largest stride, so that every wait is selected */
	release_all();
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], nullptr);
	free(threads);
}

FUNCTION void rebuild_index(void)
{
	pthread_mutex_lock(&table_mutex);
	spin_for(0.05);
	release_table();
}

static void *run_maintenance(void *)
{
	while (!is_finished) {
		usleep(200000);
		rebuild_index();
	}
	return nullptr;
}

FUNCTION void handle_request(void)
{
	spin_for(0.001);
	acquire_table();
	check(!pthread_mutex_unlock(&table_mutex));
}

static void run_outlier(void)
{
	pthread_t maintenance = start_thread(run_maintenance, "maintenance");

	for (int i = 0; i < count; i++)
		handle_request();
	is_finished = 1;
	pthread_join(maintenance, nullptr);
}

int main(int argc, char **argv)
{
	check(argc == 3);
	count = (int)strtol(argv[2], nullptr, 10);
	if (strcmp(argv[1], "pairs") == 0)
		run_pairs();
	else if (strcmp(argv[1], "broadcast") == 0)
		run_broadcast();
	else
		run_outlier();
	return 0;
}
