/* A Node add-on without frame pointers, whose one function calls its JavaScript argument. */
#include <stddef.h>

/* From Node-API, whose ABI is stable. Each handle is an opaque pointer. */
typedef void *handle;
int napi_get_cb_info(handle env, handle info, size_t *argument_count, handle *arguments,
		     handle *receiver, void **data);
int napi_call_function(handle env, handle receiver, handle function, size_t argument_count,
		       const handle *arguments, handle *result);
int napi_create_function(handle env, const char *name, size_t name_size,
			 handle (*callback)(handle, handle), void *data, handle *result);

/* Breaks the frame pointer chain, in its own loop and in the callback. */
__attribute__((noipa)) static handle addon_call_back(handle env, handle info)
{
	size_t argument_count = 1;
	handle function, receiver, result = nullptr;

	napi_get_cb_info(env, info, &argument_count, &function, &receiver, nullptr);
#ifdef __x86_64__
	asm volatile("xor %%ebp, %%ebp" ::: "rbp");
#endif
	for (volatile int i = 0; i < 200000; i++)
		;
	napi_call_function(env, receiver, function, 0, nullptr, &result);
	return result;
}

handle napi_register_module_v1(handle env, handle exports)
{
	handle function = nullptr;

	napi_create_function(env, "", 0, addon_call_back, nullptr, &function);
	return function;
}
