// Throws through frames that have cleanups. Made to be single-stepped.
static volatile int sink;

struct guard {
	~guard()
	{
		sink = sink + 1;
	}
};

__attribute__((noinline)) static void descend(int depth)
{
	guard cleanup;

	if (!depth)
		throw depth;
	descend(depth - 1);
}

int main()
{
	try {
		descend(sink + 2);
	} catch (int) {
		return 0;
	}
	return 1;
}
