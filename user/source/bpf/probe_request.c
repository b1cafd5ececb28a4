#include "source/bpf/probe_request.h"

#include <ctype.h>

#include "source/bpf/call_sites.h"
#include "source/bpf/function_search.h"
#include "source/bpf/usdt.h"

static struct error *find_entry_sites(const struct probe_request *request,
				      const struct probe_file *file, probe_sites *out)
{
	scoped(function_search) struct function_search search = function_search_make(file);
	scoped(vector) code_ranges functions = {};
	struct probe_site site = {};

	usdt_parse_arguments(file->elf->machine,
			     file->elf->machine == EM_X86_64 ? "%rdi %rsi %rdx %rcx %r8 %r9" :
							       "x0 x1 x2 x3 x4 x5",
			     &site.arguments);
	TRY(function_search_find(&search, request->name, &functions));
	vector_for_each(function, &functions) {
		site.address = function->start;
		vector_push(out, site);
	}
	return nullptr;
}

struct error *probe_request_find_sites(const struct probe_request *request,
				       const struct probe_file *file, probe_sites *out)
{
	switch (request->kind) {
	case PROBE_USDT:
		return usdt_find_sites(file->elf, request->provider, request->name, out);
	case PROBE_CALL:
		return call_sites_find(file, request->name, out);
	case PROBE_SPAN:
		return call_sites_find_span(file, request->name, out);
	case PROBE_NONLOCAL_EXITS:
		return call_sites_find_nonlocal_exits(file, out);
	default:
		return find_entry_sites(request, file, out);
	}
}

bool probe_request_matches_path(const struct probe_request *request, const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;

	if (!request->file || strcmp(request->file, path) == 0)
		return true;

	size_t length = strlen(request->file);

	/* "libc" matches libc.so.6 and libc-2.31.so, but not libc-client.so or libcrypt.so.1. */
	return strncmp(name, request->file, length) == 0 &&
	       (!name[length] || name[length] == '.' ||
		(name[length] == '-' && isdigit((unsigned char)name[length + 1])));
}

char *probe_request_describe(const struct probe_request *request)
{
	const char *file = request->file ?: "the targets' binaries";

	if (request->kind == PROBE_USDT)
		return alloc_printf("USDT probe %s:%s in %s", request->provider, request->name,
				    file);
	return alloc_printf("%s %s in %s", request->kind == PROBE_SPAN ? "span" : "function",
			    request->name, file);
}

/* Returns the first colon of `text` that is not part of "::" or of an ABI tag, or nullptr. */
static char *find_separator(char *text)
{
	for (char *colon = text; (colon = strchr(colon, ':')); colon += strspn(colon, ":"))
		if (colon[1] != ':' && !(colon - text >= 4 && strncmp(colon - 4, "[abi", 4) == 0))
			return colon;
	return nullptr;
}

struct error *probe_request_parse(struct probe_request *request, char *text)
{
	scoped(memory) char *original = alloc_string(text);
	bool is_usdt = request->kind == PROBE_USDT;
	size_t required_count = is_usdt ? 2 : 1;
	char *fields[4] = {text};
	size_t count = 1;
	bool has_empty_field = false;

	for (char *colon;
	     count < ARRAY_SIZE(fields) && (colon = find_separator(fields[count - 1]));) {
		*colon = '\0';
		fields[count++] = colon + 1;
	}
	for (size_t i = 0; i < count; i++)
		has_empty_field |= !*fields[i];
	if (has_empty_field || count < required_count || count > required_count + 1)
		return error_create(EINVAL, "expected [FILE:]%s, got '%s'",
				    is_usdt ? "PROVIDER:NAME" : "FUNC", original);
	request->file = count > required_count ? fields[0] : nullptr;
	request->provider = is_usdt ? fields[count - 2] : nullptr;
	request->name = fields[count - 1];
	return nullptr;
}
