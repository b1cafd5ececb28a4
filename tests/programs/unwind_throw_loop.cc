// Throws through a frame with a cleanup and one without, for half a second of CPU time.
#include <ctime>

static volatile int sink;

struct guard {
	~guard()
	{
		sink = sink + 1;
	}
};

// Without .cold parts, which would be frames of other names.
#pragma GCC optimize("no-reorder-blocks-and-partition")

extern "C" {
[[gnu::noipa]] void throw_exception()
{
	throw 1;
}

[[gnu::noipa]] void run_cleanup()
{
	guard cleanup;

	throw_exception();
}

[[gnu::noipa]] void forward_call()
{
	run_cleanup();
	sink = 1;
}

[[gnu::noipa]] void catch_exception()
{
	try {
		forward_call();
	} catch (int) {
	}
}
}

int main()
{
	while (clock() < CLOCKS_PER_SEC / 2)
		for (int i = 0; i < 1000; i++)
			catch_exception();
}
