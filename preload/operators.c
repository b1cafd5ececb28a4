/*
 * C++'s new and delete, by their mangled names. The standard library's call malloc() and free(), so
 * they are forwarded to, like any replacement. Those of jemalloc, tcmalloc and mimalloc bypass
 * malloc(), so the standard behavior takes their place. It also serves C++ code that a C program
 * loads with dlopen(), whose operators dlsym(RTLD_NEXT) cannot find.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "allocator.h"
#include "sampler.h"

/* The value of an operator's `target` if it is not forwarded. */
#define USE_FALLBACK ((void *)1)

/* Returns the definition of `name` that this library hides, or nullptr. */
static void *find_next_operator(const char *name)
{
	int saved_errno = errno;
	uint64_t saved_count = bytes_until_sample;

	/* The error message of dlsym() is not an allocation of the program's. */
	if (allocator_resolve())
		bytes_until_sample = UINT64_MAX;

	void *function = dlsym(RTLD_NEXT, name);

	if (!function)
		dlerror();
	bytes_until_sample = saved_count;
	errno = saved_errno;
	return function;
}

static void *select_target(const char *name)
{
	void *function = find_next_operator(name);

	return function && allocator_resolve() && !allocator_contains(function) ? function :
										  USE_FALLBACK;
}

/* Returns the operator that handles a failed allocation: it calls the new-handler, or throws. */
static void *find_failure_handler(const char *name)
{
	static const char *const libraries[] = {"libstdc++.so.6", "libc++abi.so.1", "libc++.so.1"};
	void *function = find_next_operator(name);

	for (size_t i = 0; !function && i < sizeof(libraries) / sizeof(*libraries); i++) {
		void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);

		function = library ? dlsym(library, name) : nullptr;
	}
	return function;
}

static void *allocate_aligned(size_t size, size_t alignment)
{
	void *block;

	if (alignment < sizeof(void *))
		alignment = sizeof(void *);
	return posix_memalign(&block, alignment, size ?: 1) ? nullptr : block;
}

/* A constructor resolves each target, because dlsym() takes a lock and resets dlerror(). */
#define DEFINE_OPERATOR(type, name, parameters, arguments, fallback)                            \
	EXPORTED type name parameters;                                                          \
	static void *_Atomic name##_target;                                                     \
	__attribute__((constructor)) static void resolve##name(void)                            \
	{                                                                                       \
		name##_target = select_target(#name);                                           \
	}                                                                                       \
	type name parameters                                                                    \
	{                                                                                       \
		if (!likely(name##_target))                                                     \
			resolve##name();                                                        \
		void *target = name##_target;                                                   \
		return target == USE_FALLBACK ? (fallback) : ((typeof(name) *)target)arguments; \
	}

#define DEFINE_NEW(name, parameters, arguments, allocation, on_failure)              \
	DEFINE_OPERATOR(void *, name, parameters, arguments, (allocation) ?: ({      \
				typeof(name) *handler = find_failure_handler(#name); \
				handler ? handler arguments : (on_failure);          \
			}))

#define DEFINE_DELETE(name, parameters, arguments, fallback) \
	DEFINE_OPERATOR(void, name, parameters, arguments, fallback)

/* NOLINTBEGIN(bugprone-reserved-identifier) */
DEFINE_NEW(_Znwm, (size_t size), (size), malloc(size ?: 1), (abort(), nullptr))
DEFINE_NEW(_ZnwmSt11align_val_t, (size_t size, size_t alignment), (size, alignment),
	   allocate_aligned(size, alignment), (abort(), nullptr))
DEFINE_OPERATOR(void *, _Znam, (size_t size), (size), _Znwm(size))
DEFINE_OPERATOR(void *, _ZnamSt11align_val_t, (size_t size, size_t alignment), (size, alignment),
		_ZnwmSt11align_val_t(size, alignment))
DEFINE_DELETE(_ZdlPv, (void *block), (block), free(block))
DEFINE_DELETE(_ZdlPvSt11align_val_t, (void *block, size_t alignment), (block, alignment),
	      free(block))
DEFINE_DELETE(_ZdaPv, (void *block), (block), _ZdlPv(block))
DEFINE_DELETE(_ZdaPvSt11align_val_t, (void *block, size_t alignment), (block, alignment),
	      _ZdlPvSt11align_val_t(block, alignment))

/* The nothrow and sized forms. The prefixes are those of the scalar or of the array operators. */
#define DEFINE_DERIVED_FORMS(new, delete)                                                        \
	DEFINE_NEW(new##RKSt9nothrow_t, (size_t size, const void *tag), (size, tag),             \
		   malloc(size ?: 1), nullptr)                                                   \
	DEFINE_NEW(new##St11align_val_tRKSt9nothrow_t,                                           \
		   (size_t size, size_t alignment, const void *tag), (size, alignment, tag),     \
		   allocate_aligned(size, alignment), nullptr)                                   \
	DEFINE_DELETE(delete##m, (void *block, size_t size), (block, size), delete(block))       \
	DEFINE_DELETE(delete##RKSt9nothrow_t, (void *block, const void *tag), (block, tag),      \
		      delete(block))                                                             \
	DEFINE_DELETE(delete##mSt11align_val_t, (void *block, size_t size, size_t alignment),    \
		      (block, size, alignment), delete##St11align_val_t(block, alignment))       \
	DEFINE_DELETE(delete##St11align_val_tRKSt9nothrow_t,                                     \
		      (void *block, size_t alignment, const void *tag), (block, alignment, tag), \
		      delete##St11align_val_t(block, alignment))

DEFINE_DERIVED_FORMS(_Znwm, _ZdlPv)
DEFINE_DERIVED_FORMS(_Znam, _ZdaPv)
/* NOLINTEND(bugprone-reserved-identifier) */
