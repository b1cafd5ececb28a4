/* phases PERCENT: does about a second of work, of which parse() is a tenth. PERCENT scales
 * parse()'s part. */
#include <stdlib.h>

static volatile unsigned state;

#define DEFINE_PHASE(name)                                       \
	[[gnu::noinline]] static void name(long iteration_count) \
	{                                                        \
		for (long i = 0; i < iteration_count; i++)       \
			state = (state + i) % 1009;              \
	}

DEFINE_PHASE(parse)
DEFINE_PHASE(optimize)
DEFINE_PHASE(emit)

int main(int argc, char **argv)
{
	for (int round = 0; round < 250; round++) {
		parse(1000 * atol(argv[1]));
		optimize(600000);
		emit(300000);
	}
}
