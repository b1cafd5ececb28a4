/*
 * A program, or a library, that burns time in a function whose name is chosen with -DNAME=. Builds
 * with names of equal length are otherwise identical, which exposes a name from the wrong file.
 * -DMORE_CODE= adds that many bytes of code.
 * Usage: binary_variant MILLISECONDS [wait]
 */
#include <sys/prctl.h>

#include "burn.h"

#ifndef NAME
#define NAME variant_a
#endif
#define QUOTE(word) #word
#define TEXT(macro) QUOTE(macro)
#define PREFIXED(word) inlined_##word
#define INLINED(macro) PREFIXED(macro)

void NAME(double ms);
void enter(double ms);

static inline __attribute__((always_inline)) void INLINED(NAME)(double ms)
{
	burn(ms);
}

KEPT void NAME(double ms)
{
	INLINED(NAME)(ms);
}

#ifdef MORE_CODE
__asm__(".text 1\n.skip " TEXT(MORE_CODE) "\n.text 0");
#endif

/* The thread's name identifies the variant that is running. */
KEPT void enter(double ms)
{
	prctl(PR_SET_NAME, TEXT(NAME));
	NAME(ms);
	prctl(PR_SET_NAME, "between");
}

int main(int argc, char **argv)
{
	if (argc > 2)
		await_test(getpid());
	enter(strtod(argv[1], NULL));
	return 0;
}
