/* Runs a command while a BPF program that does nothing is called at argv[1] Hz, as a baseline. */
#include <bpf/bpf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "source/bpf/perf_event.h"

static struct error *sample_every_cpu(uint64_t frequency)
{
	const struct bpf_insn return_zero[] = {{BPF_ALU64 | BPF_MOV | BPF_K}, {BPF_JMP | BPF_EXIT}};
	int program =
		bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "empty", "GPL", return_zero, 2, nullptr);

	for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++) {
		struct perf_event_attr clock = {.type = PERF_TYPE_SOFTWARE,
						.config = PERF_COUNT_SW_CPU_CLOCK,
						.sample_period = NS_PER_SECOND / frequency};
		int event;

		TRY(perf_event_open_on_cpu(&clock, cpu, &event));
		TRY(perf_event_set_program(event, program));
		fcntl(event, F_SETFD, 0);
	}
	return nullptr;
}

int main(int argc, char **argv)
{
	log_set_verbose();
	if (argc < 3 || log_debug_error(sample_every_cpu(strtoull(argv[1], nullptr, 10))))
		return 2;
	execvp(argv[2], argv + 2);
	return 127;
}
