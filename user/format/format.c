#include "format/format.h"

#include "profile/heap_measures.h"

static const char *find_extension(const char *const *extensions, const char *path)
{
	size_t length = strlen(path);

	for (; extensions && *extensions; extensions++)
		if (length >= strlen(*extensions) &&
		    strcasecmp(path + length - strlen(*extensions), *extensions) == 0)
			return *extensions;
	return nullptr;
}

/* Fails if the extension of `path` denotes a file type that no format writes. */
[[nodiscard]] static struct error *check_default_extension(const char *path)
{
	static const char *const foreign_extensions[] = {
		".json",     ".jsonl",	    ".txt",	   ".text",	 ".log",    ".md",
		".csv",	     ".tsv",	    ".xml",	   ".yaml",	 ".yml",    ".dot",
		".pdf",	     ".png",	    ".jpg",	   ".jpeg",	 ".gif",    ".gz",
		".tgz",	     ".bz2",	    ".xz",	   ".zst",	 ".zip",    ".tar",
		".jfr",	     ".cpuprofile", ".speedscope", ".callgrind", ".sqlite", ".db",
		"perf.data", nullptr,
	};
	const char *extension = find_extension(foreign_extensions, path);
	scoped(buffer) struct buffer supported = {0};

	if (!extension)
		return nullptr;
	registry_for_each(format, format)
		if ((*format)->extensions)
			buffer_printf(&supported, "%s%s (%s)", supported.size ? ", " : "",
				      (*format)->extensions[0], (*format)->name);
	return error_create(EINVAL,
			    "no format is written as '%s'; give --format, or end '%s' in one of %s",
			    extension, path, buffer_get_string(&supported));
}

struct error *format_select(const char *name, const char *path, const struct format **out)
{
	scoped(buffer) struct buffer format_names = {0};

	registry_for_each(format, format) {
		if (name ? strcasecmp((*format)->name, name) == 0 :
			   find_extension((*format)->extensions, path) != nullptr) {
			*out = *format;
			return nullptr;
		}
		buffer_printf(&format_names, "%s%s", format_names.size ? ", " : "",
			      (*format)->name);
	}
	if (!name)
		return check_default_extension(path) ?: format_select("perfetto", path, out);
	return error_create(EINVAL, "there is no format '%s'; choose from %s", name,
			    buffer_get_string(&format_names));
}

struct error *format_create_sink(const struct format *format, const struct format_options *options,
				 struct sink **out)
{
	if (format->is_binary && output_is_terminal(options->output))
		return error_create(EINVAL,
				    "the %s format is binary; redirect it, or name a file with -o",
				    format->name);
	*out = format->create_sink(options);
	if (!format->stores_heap_blocks)
		*out = heap_measures_create(&(struct heap_measures_options){
			.profile = options->profile,
			.next = *out,
			.owns_next = true,
			.excludes_exited = options->excludes_exited});
	return nullptr;
}
