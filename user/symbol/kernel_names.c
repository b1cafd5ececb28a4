#include "symbol/kernel_names.h"

#include "symbol/demangle.h"

enum { CACHE_GRANULARITY = 256 };

/* Returns the function that contains `address`. Its `name` is 0 if there is no symbol. */
static struct kernel_function look_up_function(const struct kernel_namer *namer, uint64_t address,
					       struct profile *profile)
{
	const char *text = namer->format_address(namer, address);
	const char *offset = text ? strstr(text, "+0x") : nullptr;
	const char *module_name = offset ? strchr(offset, '[') : nullptr;
	struct module module = {.path = profile_add_string(profile, module_name ?: "kernel")};
	struct kernel_function function = {address, .module = profile_add_module(profile, &module)};

	if (!offset)
		return function;

	scoped(memory) char *symbol = alloc_copy(text, offset - text);
	scoped(buffer) struct buffer name = {0};
	char *size;

	demangle_symbol(symbol, &name);
	function.name = profile_add_bytes(profile, name.data, name.size);
	function.start -= strtoull(offset + 1, &size, 16);
	/* Not cached for a kernel module, because another module may reuse its addresses. */
	if (!module_name && *size == '/')
		function.size = strtoull(size + 1, nullptr, 16);
	return function;
}

struct frame kernel_name_frame(const struct kernel_namer *namer, struct kernel_functions *cache,
			       uint64_t address, struct profile *profile)
{
	struct kernel_function *function =
		&cache->slots[address / CACHE_GRANULARITY % KERNEL_FUNCTION_CACHE_SIZE];

	if (address - function->start >= function->size)
		*function = look_up_function(namer, address, profile);
	return (struct frame){.kind = FRAME_KERNEL,
			      .address = address - function->start,
			      .module = function->module,
			      .name = function->name ?: profile_add_string(profile, "[unknown]"),
			      .unnamed = !function->name || is_mangled_name(profile_get_string(
								    profile, function->name))};
}
