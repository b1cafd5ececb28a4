#include "analysis/code_role.h"

#include <fnmatch.h>

#include "profile/calls.h"

/* Each list has extended fnmatch() patterns, and ends with nullptr. */

static const char *const runtime_modules[] = {
	"?(lib)python?([23]*([.0-9])*([dmt]))?(.so*)",
	"?(lib)ruby*([-.0-9])?(.so*)",
	"?(lib)php*([.0-9])?(-fpm|-cgi)*([-.0-9])?(.so*)",
	"opcache.so",
	"@(java|libjvm.so|libjli.so)",
	"@(node|nodejs|libnode.so*)",
	nullptr,
};

/* For a runtime that is linked into a program of another name. */
static const char *const runtime_functions[] = {
	"_PyEval_*",  "_PyFunction_Vectorcall", "rb_vm_exec",	   "execute_ex", "zend_execute*",
	"Builtins_*", "zend_call_function",	"v8::internal::*", nullptr,
};

/* HotSpot's generated code, and V8's. The name of a Java method contains a dot. */
static const char *const runtime_stubs[] = {
	"Interpreter",
	"StubRoutines*([!.])",
	"vtable chunks",
	"+([!.])@( adapters|Blob|_blob|_Java| stub)",
	"@(C1|C2|Shared) Runtime *",
	"\\[V8 stub]",
	"@(Builtin|BytecodeHandler):*",
	nullptr,
};

static const char *const c_library_modules[] = {"libc.so*", "libc-*", "libpthread*", "ld-musl-*",
						nullptr};

static bool matches_any_pattern(const char *const *patterns, const char *text)
{
	while (*patterns && fnmatch(*patterns, text, FNM_EXTMATCH) != 0)
		patterns++;
	return *patterns;
}

static enum code_role classify_generated_code(const char *name)
{
	/* The time to match an extended pattern grows quickly with the length of the text. */
	constexpr size_t MAX_STUB_NAME_LENGTH = 128;

	if (strcmp(name, ANONYMOUS_CODE_NAME) == 0)
		return ROLE_NATIVE;
	return strlen(name) <= MAX_STUB_NAME_LENGTH && matches_any_pattern(runtime_stubs, name) ?
		       ROLE_RUNTIME_INTERNAL :
		       ROLE_LANGUAGE;
}

static enum code_role classify_native_code(const char *name, const char *module)
{
	constexpr size_t MAX_MODULE_NAME_LENGTH = 32;

	if (matches_any_pattern(c_library_modules, module))
		return ROLE_C_LIBRARY;
	if (strlen(module) <= MAX_MODULE_NAME_LENGTH &&
	    matches_any_pattern(runtime_modules, module))
		return ROLE_RUNTIME_INTERNAL;
	return matches_any_pattern(runtime_functions, name) ? ROLE_RUNTIME_INTERNAL : ROLE_NATIVE;
}

enum code_role code_role_classify(enum frame_kind kind, const char *name, const char *module)
{
	switch (kind) {
	case FRAME_NATIVE:
		return classify_native_code(name, module);
	case FRAME_KERNEL:
		return ROLE_KERNEL;
	case FRAME_INTERPRETED:
		return ROLE_LANGUAGE;
	case FRAME_JIT:
		return classify_generated_code(name);
	default:
		return ROLE_MARKER;
	}
}
