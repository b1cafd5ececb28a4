/* Threads that wait in known ways for argv[2] seconds. Each prints its lifetime in seconds. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline)) static

enum { MAX_THREADS = 1000, HERD_PERIOD_US = 500000 };

static double deadline;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int ping[2];
static int pong[2];

static double get_time(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void check(int ok)
{
	if (!ok)
		abort();
}

FUNCTION void sleeper(void)
{
	while (get_time() < deadline)
		usleep(7000);
}

FUNCTION void contender(void)
{
	while (get_time() < deadline) {
		pthread_mutex_lock(&mutex);
		usleep(2000);
		pthread_mutex_unlock(&mutex);
		usleep(100);
	}
}

FUNCTION void syncer(void)
{
	int fd = open(".", O_TMPFILE | O_WRONLY, 0600);

	check(fd >= 0);
	while (get_time() < deadline)
		check(write(fd, "x", 1) == 1 && !fsync(fd));
}

FUNCTION void pinger(void)
{
	char byte = 0;
	long trips = 0;

	while (++trips % 64 || get_time() < deadline)
		check(write(ping[1], &byte, 1) == 1 && read(pong[0], &byte, 1) == 1);
	close(ping[1]);
	fprintf(stderr, "%ld round trips\n", trips);
}

FUNCTION void ponger(void)
{
	for (char byte; read(ping[0], &byte, 1) == 1;)
		check(write(pong[1], &byte, 1) == 1);
}

FUNCTION void often_and_brief(void)
{
	usleep(1);
}

FUNCTION void rare_and_long(void)
{
	usleep(300000);
}

/* The two waits have the same stack pointer and the same instruction. */
FUNCTION void mix_waits(void)
{
	while (get_time() < deadline) {
		for (double until = get_time() + 0.1; get_time() < until;)
			often_and_brief();
		rare_and_long();
	}
}

FUNCTION void never_wakes(void)
{
	pause();
}

static void *sleep_once(void *lifetime)
{
	double start = get_time();

	pthread_setname_np(pthread_self(), "short_lived");
	usleep(20000);
	*(double *)lifetime = get_time() - start;
	return NULL;
}

/* Runs `count` threads, and returns the sum of the values that they store in their argument. */
static double sum_over_threads(int count, void *(*run)(void *))
{
	static pthread_t threads[MAX_THREADS];
	static double numbers[MAX_THREADS];
	double total = 0;

	for (int i = 0; i < count; i++)
		check(!pthread_create(&threads[i], NULL, run, &numbers[i]));
	for (int i = 0; i < count; i++) {
		pthread_join(threads[i], NULL);
		total += numbers[i];
	}
	return total;
}

/* Creates so many threads that most have a lifetime shorter than the stride. */
FUNCTION void churn_threads(void)
{
	double total = 0;

	while (get_time() < deadline)
		total += sum_over_threads(MAX_THREADS, sleep_once);
	printf("short_lived %f\n", total);
}

/* Wakes with all other threads, twice a second. Stores its run queue time in `queued_ns`. */
static void *wake_periodically(void *queued_ns)
{
	pthread_setname_np(pthread_self(), "periodic");
	check(!sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}));
	while (get_time() < deadline) {
		usleep(HERD_PERIOD_US - (long)(get_time() * 1e6) % HERD_PERIOD_US);
		for (double until = get_time() + 0.002; get_time() < until;)
			continue;
	}

	FILE *statistics = fopen("/proc/thread-self/schedstat", "r");
	char line[64];

	check(statistics && fgets(line, sizeof(line), statistics) && !fclose(statistics));
	*(double *)queued_ns = strtod(line + strcspn(line, " "), NULL);
	return NULL;
}

FUNCTION void start_herd(void)
{
	printf("periodic %f\n", sum_over_threads(100, wake_periodically) / 1e9);
}

struct role {
	const char *scenario;
	const char *name;
	void (*run_role)(void);
	pthread_t thread;
};

static void *run_role(void *argument)
{
	const struct role *role = argument;
	double start = get_time();

	pthread_setname_np(pthread_self(), role->name);
	role->run_role();
	printf("%s %f\n", role->name, get_time() - start);
	return NULL;
}

int main(int argc, char **argv)
{
	static struct role roles[] = {
		{"sleep", "sleeper", sleeper},	    {"mutex", "contender1", contender},
		{"mutex", "contender2", contender}, {"mutex", "contender3", contender},
		{"fsync", "syncer", syncer},	    {"pipe", "pinger", pinger},
		{"pipe", "ponger", ponger},	    {"mix", "mix_waits", mix_waits},
		{"hang", "stuck", never_wakes},	    {"churn", "churn_threads", churn_threads},
		{"herd", "start_herd", start_herd},
	};
	const size_t count = sizeof(roles) / sizeof(*roles);

	check(argc == 3 && !pipe(ping) && !pipe(pong));
	deadline = get_time() + strtod(argv[2], NULL);
	for (size_t i = 0; i < count; i++)
		if (strstr(argv[1], roles[i].scenario))
			check(!pthread_create(&roles[i].thread, NULL, run_role, &roles[i]));
	for (size_t i = 0; i < count; i++)
		if (roles[i].thread)
			pthread_join(roles[i].thread, NULL);
	return 0;
}
