/* Two identical functions, of which only the second runs, and one function with aliases. */
volatile unsigned long sink;

#define COUNT_TO(limit)                             \
	for (unsigned long i = 0; i < (limit); i++) \
	sink = sink + i

[[gnu::noinline]] void idle(unsigned long count)
{
	COUNT_TO(count);
}

[[gnu::noinline]] void working(unsigned long count)
{
	COUNT_TO(count);
}

#ifdef __cplusplus
extern "C" {
#endif
[[gnu::noinline]] void allocate(unsigned long count)
{
	COUNT_TO(count / 3);
}

[[gnu::alias("allocate")]] void __libc_allocate(unsigned long count); /* NOLINT */
[[gnu::weak, gnu::alias("allocate")]] void allocate64(unsigned long count);
#ifdef __cplusplus
}
#endif

int main(int argc, char **argv)
{
	if (argc > 1)
		idle(argc);
	working(argc * 200000000UL);
	allocate(argc * 200000000UL);
}
