#include "process/code_owner.h"

#include <stdatomic.h>

uint32_t code_owner_allocate_serial(void)
{
	static atomic_uint last;

	return ++last;
}
