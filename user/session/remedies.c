#include "session/remedies.h"

#include <fnmatch.h>

#include "abi/record.h"
#include "profile/calls.h"

static const char *const truncation_remedies[STACK_STATUS_COUNT] = {
	[STACK_TOO_DEEP] = "deeper than what was copied; raise --max-stack-size",
	[STACK_ABSENT_PAGE] = "a stack page was not resident (being copied after a fork, migrated "
			      "or paged out), and BPF cannot fault it in",
	[STACK_NO_UNWIND_INFO] = "code without unwind data; install its debug file, or build it "
				 "with -fasynchronous-unwind-tables",
	[STACK_BAD_UNWIND_INFO] = "the unwind data is wrong there; fix its .cfi directives",
	[STACK_NO_MAPPING] = "a return address is in no executable mapping; if that is the base of "
			     "a fiber, mark its entry with .cfi_undefined",
	[STACK_NO_FILE] = "the file was deleted, modified or unreadable; -v shows the error",
	[STACK_FRAME_LIMIT] = "more frames than one sample can hold; no option raises that limit",
	[STACK_KERNEL_FRAME_LIMIT] = "the kernel frames reached their limit; if "
				     "kernel.perf_event_max_stack is below 127, raise it",
	[STACK_EXTENT_UNKNOWN] = "the stack's extent was not known yet, as for a new fiber; it is "
				 "measured from such samples, so record for longer",
	[STACK_MAPPINGS_LOST] = "the process's mappings were unknown, because unspool lost records "
				"or the process exited before they were read",
	[STACK_READ_TIMEOUT] = "reading a file or /proc timed out; check for a slow file system",
	[STACK_JIT_FRAME_SIZE_UNKNOWN] = "generated code that keeps no frame pointer",
	[STACK_SWITCH_UNRESOLVED] = "Go had switched stacks, and the goroutine's was not found; "
				    "this mostly affects a process's first samples",
	[STACK_JIT_CODE_FREED] = "the JVM freed the code or exited before unspool had read it",
	[STACK_JAVA_FRAME_UNKNOWN] = "the JVM was changing a frame, or its layout is not supported",
	[STACK_VIRTUAL_THREAD] =
		"the older frames of a resumed virtual thread were in the Java heap",
	[STACK_RUNTIME_UNREADABLE] = "an interpreter frame was being built, or was not resident",
};

const char *remedy_get_for_truncation(const struct summary *summary,
				      const struct capture_options *capture)
{
	enum stack_status status = summary->main_truncation;
	const char *path = summary->truncated_in.path;

	if (status == STACK_TOO_DEEP && capture->max_stack_size >= MAX_STACK_SIZE)
		return "deeper than the largest stack that can be copied";
	if (path && strcmp(path, JIT_MODULE_PATH) == 0 &&
	    (status == STACK_NO_UNWIND_INFO || status == STACK_BAD_UNWIND_INFO ||
	     status == STACK_NO_MAPPING))
		status = STACK_JIT_FRAME_SIZE_UNKNOWN;
	return truncation_remedies[status];
}

const char *remedy_get_for_loss(const struct summary *summary,
				const struct capture_options *capture)
{
	/* -F does not limit the number of waits. */
	bool is_mostly_waits = 2 * summary->lost_waits > summary_count_lost(summary);

	if (summary->lost[LOSS_QUEUE_FULL] > summary->lost[LOSS_RING_FULL])
		return is_mostly_waits ?
			       "the output was too slow; write to a faster disk" :
			       "the output was too slow; write to a faster disk, or lower -F";
	if (is_mostly_waits)
		return "unspool fell behind the kernel; record fewer threads with --wall";
	if (capture->period && sampled_event_is_clock(&capture->event))
		return "unspool fell behind the kernel; raise -c or lower --max-stack-size";
	return "unspool fell behind the kernel; lower -F or --max-stack-size";
}

const char *remedy_get_for_no_samples(const struct capture_options *capture)
{
	if (!sampled_event_is_clock(&capture->event))
		return capture->period > 1 ?
			       "the event occurred too rarely in the target; lower -c" :
			       "the event was not observed in the target";
	return capture->waits ? "the target hardly ran or waited; record for longer" :
				"the target hardly ran; --wall shows where it waits";
}

const char *remedy_find_unsupported_language(const char *path)
{
	static const struct {
		const char *language;
		const char *file_pattern;
	} interpreters[] = {
		{"Perl", "?(lib)perl?([.0-9]*)"},
		{"Lua", "?(lib)lua?(jit)?([-.0-9]*([.0-9])?(.so*))"},
		{".NET", "libcoreclr.so"},
		{"BEAM (Erlang, Elixir)", "beam?(.jit|.emu).smp"},
		{"R", "libR.so"},
		{"Tcl", "libtcl[0-9]*"},
		{SHELL_LANGUAGE, "@(bash|dash|zsh)"},
	};

	for (size_t i = 0; i < sizeof(interpreters) / sizeof(*interpreters); i++)
		if (fnmatch(interpreters[i].file_pattern, basename(path), FNM_EXTMATCH) == 0)
			return interpreters[i].language;
	return nullptr;
}

char *remedy_format_for_unnamed_file(const char *path, const struct recorder_options *options)
{
	const char *language = remedy_find_unsupported_language(path);

	if (language)
		return alloc_printf("these are the interpreter's own C functions; debug symbols "
				    "would name those, but not %s functions",
				    language);
	return alloc_printf("install its debug symbols or build it unstripped, or give %s, here or "
			    "to `unspool symbolize`",
			    options->lines.debuginfod ? "--debug-dir" :
							"--debug-dir or --debuginfod");
}
