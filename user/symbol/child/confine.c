#include "symbol/child/confine.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/log.h"

#ifdef __aarch64__
#define NATIVE_AUDIT_ARCH AUDIT_ARCH_AARCH64
#else
#define NATIVE_AUDIT_ARCH AUDIT_ARCH_X86_64
#endif

#define MAX_MEMORY (UINT64_C(4) << 30)

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_IF(value, equal, other) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, equal, other)
#define RETURN_ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define RETURN_EPERM BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
#define ALLOW(call) SKIP_IF(SYS_##call, 0, 1), RETURN_ALLOW

static struct error *filter_system_calls(void)
{
	/* clang-format off */
	struct sock_filter filter[] = {
		LOAD(arch), SKIP_IF(NATIVE_AUDIT_ARCH, 1, 0), RETURN_EPERM,
		LOAD(nr),
		ALLOW(recvmsg), ALLOW(sendto), ALLOW(read), ALLOW(pread64), ALLOW(write), ALLOW(close),
		ALLOW(fstat), ALLOW(newfstatat), ALLOW(readlinkat),
#ifdef SYS_readlink
		ALLOW(readlink),
#endif
		ALLOW(brk), ALLOW(mmap), ALLOW(munmap), ALLOW(mremap), ALLOW(mprotect), ALLOW(madvise),
		ALLOW(futex), ALLOW(clock_gettime), ALLOW(sysinfo), ALLOW(rt_sigreturn),
		ALLOW(restart_syscall), ALLOW(exit_group),
		/* guarded_call() */
		ALLOW(gettid), ALLOW(timer_create), ALLOW(timer_settime), ALLOW(sigaltstack),
		ALLOW(rt_sigaction), ALLOW(rt_sigprocmask),
		/* libdw opens the .dwo files of split DWARF by itself. */
		SKIP_IF(SYS_openat, 1, 0), RETURN_EPERM,
		LOAD(args[2]), SKIP_IF(O_RDONLY, 0, 1), RETURN_ALLOW,
		RETURN_EPERM,
	};
	/* clang-format on */
	struct sock_fprog program = {ARRAY_SIZE(filter), filter};

	/* EINVAL: the kernel was built without seccomp. */
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) && errno != EINVAL)
		return error_from_errno("cannot filter system calls");
	return nullptr;
}

static struct error *drop_privileges(void)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct no_capabilities[_LINUX_CAPABILITY_U32S_3] = {0};

	/* A container may lack this uid or forbid the change. Capabilities are always dropped. */
	if (geteuid() == 0 &&
	    (setgroups(0, nullptr) | setresgid(NOBODY_ID, NOBODY_ID, NOBODY_ID) ||
	     setresuid(NOBODY_ID, NOBODY_ID, NOBODY_ID)) &&
	    errno != EINVAL && errno != EPERM)
		return error_from_errno("cannot change the uid and gid to %d", NOBODY_ID);
	if (syscall(SYS_capset, &header, no_capabilities) ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_DUMPABLE, 0))
		return error_from_errno("cannot drop capabilities");
	return nullptr;
}

static void lower_limit(int resource, rlim_t maximum)
{
	struct rlimit limit;

	getrlimit(resource, &limit);
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, maximum);
	setrlimit(resource, &limit);
}

/* AddressSanitizer reserves terabytes. */
extern void __asan_init(void) __attribute__((weak));

struct error *confine_process(int parent_death_pipe, bool downloads)
{
	/* Before dropping privileges, since "nobody" may lack permission to enter "/". */
	if (chdir("/"))
		log_debug("cannot change the working directory to /");
	TRY(drop_privileges());
	/* SIGIO terminates. PR_SET_PDEATHSIG would fire when the spawning thread exits. */
	if (fcntl(parent_death_pipe, F_SETOWN, getpid()) ||
	    fcntl(parent_death_pipe, F_SETFL, O_ASYNC))
		return error_from_errno("cannot enable SIGIO on the parent death pipe (fd %d)",
					parent_death_pipe);
	lower_limit(RLIMIT_CORE, 0);
	lower_limit(RLIMIT_NOFILE, RLIM_INFINITY);
	if (!__asan_init)
		lower_limit(RLIMIT_DATA, MAX_MEMORY);
	return downloads ? nullptr : filter_system_calls();
}
