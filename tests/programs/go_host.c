/* Loads a Go library, and runs it for some milliseconds. */
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
#ifdef WITH_SIGNAL_STACK
	static char buffer[1 << 17];

	sigaltstack(&(stack_t){.ss_sp = buffer, .ss_size = sizeof(buffer)}, NULL);
#endif
	void (*run)(int milliseconds) = dlsym(dlopen(argv[1], RTLD_NOW), "Run");

	run((int)strtol(argv[2], NULL, 10));
	return 0;
}
