#include "runtime/v8/request.h"

constexpr size_t MAX_SCRIPT_CACHE_SIZE = 32 << 20;

static struct v8_function *read_function(const struct v8_request *request, struct v8_heap *heap,
					 struct v8_script_cache *scripts)
{
	uint64_t pointer = request->function_pointer;

	/* The old copy of a moved JSFunction has lost only its map, so its type is not checked. */
	if (request->is_closure &&
	    !remote_reader_read(heap->reader,
				pointer - V8_HEAP_OBJECT_TAG +
					heap->layout.constants[V8_FUNCTION_SHARED],
				sizeof(pointer), &pointer))
		return nullptr;
	heap->logged_pointers.count = 0;

	scoped(v8_function) struct v8_function *function = v8_function_read(heap, scripts, pointer);

	return function && v8_heap_verify_pointers(heap) ? TAKE(function) : nullptr;
}

static struct v8_code *read_code(uint64_t pc, const struct v8_function *function,
				 struct v8_heap *heap, struct v8_script_cache *scripts)
{
	heap->logged_pointers.count = 0;

	scoped(v8_code) struct v8_code *code = v8_code_read(heap, scripts, pc, function);

	return code && v8_heap_verify_pointers(heap) ? TAKE(code) : nullptr;
}

struct v8_response v8_request_run(const struct v8_request *request, struct v8_heap *heap,
				  struct v8_script_cache *scripts)
{
	struct v8_response response = {};

	if (scripts->memory_size > MAX_SCRIPT_CACHE_SIZE)
		v8_script_cache_clear(scripts);
	if (request->function_pointer)
		response.function = read_function(request, heap, scripts);
	if (request->pc)
		response.code = read_code(request->pc, response.function, heap, scripts);
	return response;
}
