#include "source/bpf/off_cpu.h"

#include <bpf/bpf.h>

#include "base/alloc.h"
#include "base/scope.h"
#include "source/bpf/feature_object.h"

#include "off_cpu.skel.h"

#define RESUME_TRACEPOINT "sched_exit_tp"

static bool has_resume_tracepoint(void)
{
	static const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
						      {.code = BPF_JMP | BPF_EXIT}};
	scoped(fd) int program = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, nullptr, "GPL",
					       return_zero, ARRAY_SIZE(return_zero), nullptr);
	scoped(fd) int link = bpf_raw_tracepoint_open(RESUME_TRACEPOINT, program);

	return link >= 0;
}

static struct error *attach_resume_program(struct off_cpu_bpf *bpf)
{
	const struct bpf_program *program = bpf->progs.on_resume;

	if (bpf_program__type(program) != BPF_PROG_TYPE_KPROBE) {
		bpf->links.on_resume =
			bpf_program__attach_raw_tracepoint(program, RESUME_TRACEPOINT);
		return bpf->links.on_resume ?
			       nullptr :
			       error_from_errno("cannot attach to " RESUME_TRACEPOINT);
	}
	/* GCC renames the function when it removes a parameter. */
	bpf->links.on_resume =
		bpf_program__attach_kprobe(program, false, "finish_task_switch.isra.0") ?:
			bpf_program__attach_kprobe(program, false, "finish_task_switch");
	if (!bpf->links.on_resume)
		return error_create(ENOTSUP,
				    "--wall needs Linux 6.16 or later, or a kernel built with "
				    "CONFIG_KPROBE_EVENTS and the right to use kprobes");
	return nullptr;
}

static struct error *load_and_attach(struct off_cpu_bpf *bpf, const struct bpf_loader *core)
{
	if (!has_resume_tracepoint())
		bpf_program__set_type(bpf->progs.on_resume, BPF_PROG_TYPE_KPROBE);
	bpf_program__set_autoattach(bpf->progs.on_resume, false);
	TRY(feature_object_load(bpf->obj, core));
	if (off_cpu_bpf__attach(bpf))
		return error_from_errno("cannot attach to the scheduler and timer tracepoints");
	return attach_resume_program(bpf);
}

static bool is_sampler(const struct off_cpu_bpf *bpf, const struct bpf_program *program)
{
	return program == bpf->progs.on_waking || program == bpf->progs.on_resume ||
	       program == bpf->progs.sweep_waits;
}

static struct error *create_object(const struct bpf_loader *core,
				   const struct capture_settings *settings, bool is_reload,
				   struct off_cpu_bpf **out)
{
	struct off_cpu_bpf *bpf = off_cpu_bpf__open();

	if (!bpf)
		return error_from_errno("cannot open BPF object off_cpu");
	bpf->rodata->settings = *settings;

	struct bpf_program *program;

	bpf_object__for_each_program(program, bpf->obj)
		bpf_program__set_autoload(program, !is_reload || is_sampler(bpf, program));

	struct error *err = load_and_attach(bpf, core);

	if (err)
		off_cpu_destroy(bpf);
	else
		*out = bpf;
	return err;
}

struct error *off_cpu_create(const struct bpf_loader *core, const struct capture_settings *settings,
			     struct off_cpu_bpf **out)
{
	return create_object(core, settings, false, out);
}

struct error *off_cpu_reload_samplers(const struct bpf_loader *core,
				      const struct capture_settings *settings,
				      struct off_cpu_bpf *original, struct off_cpu_bpf **out)
{
	TRY(create_object(core, settings, true, out));
	/* While both are attached, the first to run takes the wake or wait, so none counts twice.
	 */
	bpf_link__destroy(TAKE(original->links.on_waking));
	bpf_link__destroy(TAKE(original->links.on_resume));
	return nullptr;
}

void off_cpu_destroy(struct off_cpu_bpf *off_cpu)
{
	off_cpu_bpf__destroy(off_cpu);
}

int off_cpu_get_sweep_link_fd(const struct off_cpu_bpf *off_cpu)
{
	return bpf_link__fd(off_cpu->links.sweep_waits);
}
