#include "source/bpf/requirements.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <elf.h>
#include <linux/capability.h>
#include <linux/version.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/reader.h"
#include "base/scope.h"

bool requirements_has_capability(unsigned capability)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	return !syscall(SYS_capget, &header, sets) &&
	       sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

struct error *requirements_check_privilege(void)
{
	if (requirements_has_capability(CAP_SYS_ADMIN))
		return nullptr;
	if (!requirements_has_capability(CAP_BPF) || !requirements_has_capability(CAP_PERFMON))
		return error_create(
			EPERM,
			geteuid() ?
				"recording needs root, or CAP_BPF and CAP_PERFMON; run unspool with sudo" :
				"recording needs CAP_BPF and CAP_PERFMON, which root "
				"lacks here; run the container with --privileged");
	return nullptr;
}

struct error *requirements_check_btf(void)
{
	if (access("/sys/kernel/btf/vmlinux", R_OK) == 0)
		return nullptr;
	return error_create(ENOENT, "the kernel's BTF (/sys/kernel/btf/vmlinux) is missing; mount "
				    "/sys, or use a kernel built with CONFIG_DEBUG_INFO_BTF");
}

struct error *requirements_check_proc(void)
{
	char self[16] = "";

	if (readlink("/proc/self", self, sizeof(self) - 1) > 0 &&
	    strtol(self, nullptr, 10) == getpid())
		return nullptr;
	return error_create(ENOENT,
			    "/proc is missing, or is another pid namespace's; mount it with "
			    "`mount -t proc proc /proc`");
}

struct error *requirements_check_features(void)
{
	struct utsname system;
	int found =
		libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_dynptr_data, nullptr);

	if (found > 0)
		return nullptr;
	uname(&system);
	return error_create(ENOSYS,
			    "Linux %s lacks BPF features that unspool needs; use 6.1 or later",
			    system.release);
}

/* Lockdown hides the helper, so the verifier reports EINVAL. securityfs may not be mounted. */
struct error *requirements_check_lockdown(void)
{
	static const struct bpf_insn read_nothing[] = {
		{.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_10},
		/* NOLINTNEXTLINE(misc-redundant-expression): BPF_ADD and BPF_K are both 0 */
		{.code = BPF_ALU64 | BPF_ADD | BPF_K, .dst_reg = BPF_REG_1, .imm = -8},
		{.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_2},
		{.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_3},
		{.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel},
		{.code = BPF_JMP | BPF_EXIT},
	};
	scoped(fd) int program = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, nullptr, "GPL",
					       read_nothing, ARRAY_SIZE(read_nothing), nullptr);

	if (program != -EINVAL)
		return nullptr;
	return error_create(EPERM,
			    "kernel lockdown is in confidentiality mode, in which BPF cannot read "
			    "kernel memory; boot with lockdown=integrity");
}

/* Distributions change the release in uname(), but not the version in the vDSO's ELF note. */
uint32_t requirements_get_kernel_version(void)
{
	const char *vdso = (const char *)getauxval(AT_SYSINFO_EHDR);
	const Elf64_Ehdr *header = (const void *)vdso;

	for (size_t i = 0; vdso && i < header->e_phnum; i++) {
		const Elf64_Phdr *segment = (const Elf64_Phdr *)(vdso + header->e_phoff) + i;
		struct reader notes = reader_make(vdso + segment->p_offset, segment->p_filesz);

		while (segment->p_type == PT_NOTE && reader_get_remaining(&notes)) {
			uint32_t name_size = reader_read_u32(&notes);
			uint32_t content_size = reader_read_u32(&notes);
			uint32_t type = reader_read_u32(&notes);
			struct reader name = reader_read_slice(&notes, (name_size + 3) & ~3U);
			struct reader content = reader_read_slice(&notes, (content_size + 3) & ~3U);

			if (type == 0 && strcmp(reader_read_string(&name), "Linux") == 0)
				return reader_read_u32(&content);
		}
	}
	return 0;
}

static bool has_hardened_usercopy(void)
{
	struct btf *types = btf__load_vmlinux_btf();
	bool is_hardened =
		!types || btf__find_by_name_kind(types, "__check_object_size", BTF_KIND_FUNC) > 0;

	btf__free(types);
	return is_hardened;
}

/* The fix is "mm: Fix copy_from_user_nofault()", d319f344561d. It changes no type to probe for. */
struct error *requirements_check_user_reads_for_version(uint32_t version, bool (*is_hardened)(void))
{
	bool lacks_fix =
		(version >= KERNEL_VERSION(5, 19, 0) && version < KERNEL_VERSION(6, 1, 36)) ||
		(version >= KERNEL_VERSION(6, 2, 0) && version < KERNEL_VERSION(6, 3, 10));

	if (!lacks_fix || !is_hardened())
		return nullptr;
	return error_create(ENOTSUP,
			    "Linux %u.%u.%u can lock up when BPF reads a program's memory; update "
			    "to 6.1.36, 6.3.10 or later",
			    version >> 16, (version >> 8) & 0xff, version & 0xff);
}

struct error *requirements_check_user_reads(void)
{
	return requirements_check_user_reads_for_version(requirements_get_kernel_version(),
							 has_hardened_usercopy);
}

struct error *requirements_check(void)
{
	TRY(requirements_check_privilege());
	TRY(requirements_check_proc());
	TRY(requirements_check_btf());
	return requirements_check_user_reads();
}
