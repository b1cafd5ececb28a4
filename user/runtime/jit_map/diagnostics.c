#include "runtime/jit_map/diagnostics.h"

void jit_report_diagnostics(struct runtime_host *host, const struct jit_scan_job *scan,
			    bool is_node)
{
	const struct name_file *dump = &scan->files[JITDUMP];
	const struct name_file *map = &scan->files[PERF_MAP];
	bool has_names = dump->parser.table.size || map->parser.table.size;

	if (scan->found_untrusted_file && !has_names)
		host->add_diagnostic(host,
				     "a perf map or jitdump file was ignored: it must be a regular "
				     "file that the process's user or root owns");
	if (dump->is_unusable || map->is_unusable)
		host->add_diagnostic(host, "a perf map or jitdump file is corrupt or too large, so "
					   "later code has no names");
	if (is_node && dump->fd >= 0 && dump->is_lagging && !map->parser.table.size)
		host->add_diagnostic(host, "node had not written all of its jitdump file yet; with "
					   "--perf-basic-prof, it writes each name at once");
	else if (!is_node && !has_names && !scan->found_untrusted_file)
		host->add_diagnostic(host, "for names in generated code, have its runtime write "
					   "/tmp/perf-PID.map or a jitdump file");
}
