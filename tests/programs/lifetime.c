/* Spins for the same time in a constructor, in main and in an exit handler. */
#include "burn.h"

static KEPT void spin(void)
{
	burn(100);
}

__attribute__((constructor)) static void construct(void)
{
	spin();
	__asm__ volatile("nop");
}

static void clean_up(void)
{
	spin();
}

int main(void)
{
	spin();
	return atexit(clean_up);
}
