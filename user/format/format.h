/* The output formats. Each is a sink, and registers itself: REGISTER(format, name). */
#pragma once

#include "base/output.h"
#include "base/registry.h"
#include "profile/sample_aggregator.h"
#include "profile/sink.h"

struct format_options {
	/* Both are borrowed, and outlive the sink. */
	struct profile *profile;
	struct output *output;
	/* For single-measure formats. Refers to the first recording; empty selects its default. */
	struct measure measure;
	bool is_without_lines; /* only JIT names arrive after their frames */
	bool excludes_exited;  /* as in struct heap_measures_options */
	bool embeds_source;    /* only in HTML */
};

struct format {
	const char *name;	       /* for --format */
	const char *const *extensions; /* such as ".pb.gz"; nullptr-terminated, or nullptr */
	const char *open_hint;	       /* ends "Open it ...": "with go tool pprof" */
	bool is_binary;		       /* refused on a terminal */
	bool stores_heap_blocks; /* otherwise its sink gets the measures that derive from them */
	/* Writes nothing before the first event. */
	struct sink *(*create_sink)(const struct format_options *options);
};

DECLARE_REGISTRY(format);

static inline struct measure format_resolve_measure(struct measure requested,
						    const struct recording *first)
{
	return requested.types ? requested : recording_get_default_measure(first);
}

/*
 * Selects the format by `name` if it is not nullptr, else by the extension of `path`, else
 * Perfetto. Without `name`, fails for the extension of another file type, such as ".json".
 */
[[nodiscard]] struct error *format_select(const char *name, const char *path,
					  const struct format **out);
/* Fails if `format` is binary and the output is a terminal. */
[[nodiscard]] struct error *format_create_sink(const struct format *format,
					       const struct format_options *options,
					       struct sink **out);
