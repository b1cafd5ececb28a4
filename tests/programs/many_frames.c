/* Every 2 ms a new stack of 1,000 functions that no other has, out of 100,000. Only for x86-64. */
#include "burn.h"

enum { FUNCTIONS = 100000, FUNCTION_SIZE = 16, DEPTH = 1000 };

/* Each calls the next one, or at depth 0 the leaf. An even depth keeps the stack aligned. */
extern const char chain[];
asm(".macro function\n"
    ".balign 16\n"
    ".type link\\@, @function\n"
    "link\\@: dec %edi; jz 1f\n"
    "call 2f; ret\n"
    "1: call *%rsi; ret\n"
    ".balign 16\n"
    "2: .size link\\@, 16\n"
    ".endm\n"
    ".pushsection .text.chain, \"ax\"\n"
    "chain: .cfi_startproc\n"
    ".rept 100000; function; .endr\n"
    ".cfi_endproc; .popsection");

static KEPT void leaf(void)
{
	burn(2);
}

int main(void)
{
	for (size_t first = 0; first < FUNCTIONS; first += DEPTH)
		((void (*)(int, void (*)(void)))(chain + first * FUNCTION_SIZE))(DEPTH, leaf);
	return 0;
}
