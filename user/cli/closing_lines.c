#include "cli/closing_lines.h"

#include <inttypes.h>
#include <math.h>

#include "base/log.h"
#include "base/units.h"
#include "session/remedies.h"

/* Rounds down, so that 100% is printed only if `part` equals `total`. */
static struct units_text format_percentage(uint64_t part, uint64_t total)
{
	struct units_text out;
	double tenths = floor(1000.0 * (double)part / (double)total);

	snprintf(out.text, sizeof(out.text), "%.*f%%", part != total, tenths / 10);
	return out;
}

static void print_samples(const struct summary *summary, const struct capture_options *capture)
{
	uint64_t lost = summary_count_lost(summary);
	scoped(memory) char *waits =
		summary->waits ?
			alloc_printf(" and %s waits", units_format_count(summary->waits).text) :
			nullptr;

	log_message("%s samples%s in %s, %s lost%s%s",
		    units_format_count(summary->samples - summary->waits).text, waits ?: "",
		    units_format_duration(summary->end_ns - summary->start_ns).text,
		    lost ? units_format_count(lost).text : "none", lost ? ": " : "",
		    lost ? remedy_get_for_loss(summary, capture) : "");
	if (!summary->samples && !lost)
		log_message("%s", remedy_get_for_no_samples(capture));
}

static void print_stacks(const struct summary *summary, const struct capture_options *capture)
{
	uint64_t truncated = summary_count_truncated(summary);
	const char *path = summary->truncated_in.path;

	if (!truncated) {
		log_message("100%% of stacks are complete");
		return;
	}

	log_message("%s of stacks are complete; %s truncated, most%s%s: %s",
		    format_percentage(summary->samples - truncated, summary->samples).text,
		    units_format_count(truncated).text, path ? " in " : "ly",
		    path ? basename(path) : "", remedy_get_for_truncation(summary, capture));
}

static void print_names(const struct summary *summary, const struct recorder_options *options)
{
	struct units_text named =
		format_percentage(summary->frames - summary->unnamed_frames, summary->frames);
	const char *path = summary->unnamed_in.path;
	scoped(memory) char *remedy =
		path ? remedy_format_for_unnamed_file(path, options) : nullptr;

	if (!summary->unnamed_frames)
		log_message("100%% of frames are named");
	else if (!path || *path != '/')
		log_message(
			"%s of frames are named; most others are in %s, which has no symbols for them",
			named.text, path ?: "generated code");
	else
		log_message("%s of frames are named; most others are in %s: %s", named.text, path,
			    remedy);
}

void closing_lines_print(const struct summary *summary, const struct recorder_options *options,
			 const struct recorder_outcome *outcome)
{
	print_samples(summary, &options->capture);
	log_debug("%" PRIu64 " samples were taken", outcome->taken);
	if (summary->samples)
		print_stacks(summary, &options->capture);
	if (summary->frames)
		print_names(summary, options);
	for (const char *const *language = summary->unsupported_languages; *language; language++)
		log_message("unspool cannot read the %s runtime: its stacks show native frames, "
			    "and functions that it lists in a perf map",
			    *language);
	if (outcome->outside)
		log_message(
			"%s samples were of processes outside this pid namespace, and are left out; "
			"run unspool in the host's",
			units_format_count(outcome->outside).text);
	for (uint32_t id = 1; id <= intern_get_count(&outcome->diagnostics); id++)
		log_message("%s", (const char *)intern_get_key(&outcome->diagnostics, id));
	log_message("used %s of CPU itself", units_format_duration(outcome->cpu_ns).text);
}
