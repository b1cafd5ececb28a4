/* Executes argv[1] with an inline system call, which its dynamic symbols do not reveal. */
#include <sys/syscall.h>

int main(int argc, char **argv, char **environment)
{
#ifdef __aarch64__
	register void *path __asm__("x0") = argv[1];
	register void *arguments __asm__("x1") = argv + 1;
	register void *variables __asm__("x2") = environment;
	register long number __asm__("x8") = SYS_execve;

	__asm__ volatile("svc 0"
			 : "+r"(path)
			 : "r"(arguments), "r"(variables), "r"(number)
			 : "memory");
#else
	long number = SYS_execve;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(argv[1]), "S"(argv + 1), "d"(environment)
			 : "rcx", "r11", "memory");
#endif
	return 1;
}
