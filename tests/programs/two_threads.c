/* two_threads MILLISECONDS: the main thread and one named "right" each spin in their own function.
 */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

static clock_t end_time;

#define DEFINE_SIDE(side)                                          \
	[[gnu::noinline]] static void spin_##side(void)            \
	{                                                          \
		while (clock() < end_time)                         \
			for (volatile int i = 0; i < 1 << 24; i++) \
				;                                  \
		__asm__ volatile("" : : "r"(#side));               \
	}                                                          \
	[[gnu::noinline]] static void *run_##side(void *unused)    \
	{                                                          \
		spin_##side();                                     \
		__asm__ volatile("");                              \
		return nullptr;                                    \
	}

DEFINE_SIDE(left)
DEFINE_SIDE(right)

int main(int argc, char **argv)
{
	pthread_t thread;

	end_time = atol(argv[1]) * (CLOCKS_PER_SEC / 1000);
	pthread_create(&thread, nullptr, run_right, nullptr);
	pthread_setname_np(thread, "right");
	run_left(nullptr);
	return pthread_join(thread, nullptr);
}
