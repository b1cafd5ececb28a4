/* Expands a frame into calls: its function, then the functions inlined at its address. */
#pragma once

#include "profile/profile.h"

#define ANONYMOUS_CODE_NAME "[anonymous code]"
#define JIT_MODULE_PATH "[jit]"

struct call {
	string_id name;
	string_id file;
	uint32_t line;
	module_id module;
	enum frame_kind kind;
	bool inlined;
};

struct calls {
	const struct frame *frame;
	struct source_lines source;
	size_t count; /* at least 1 */
};

/* A JIT frame's address is 0, or a key under which its name may arrive later. */
static inline bool frame_can_have_lines(const struct frame *frame)
{
	return frame->kind == FRAME_NATIVE || (frame->kind == FRAME_JIT && frame->address);
}

static inline struct calls frame_get_calls(const struct profile *profile, frame_id id)
{
	struct calls calls = {.frame = profile_get_frame(profile, id)};

	if (frame_can_have_lines(calls.frame))
		calls.source =
			profile_get_lines(profile, calls.frame->module, calls.frame->address);
	calls.count = MAX(calls.source.count, 1);
	return calls;
}

/* Index 0 is the outermost. */
static inline struct call calls_get(const struct calls *calls, size_t index)
{
	const struct frame *frame = calls->frame;
	struct source_line source = {.file = frame->file, .line = frame->line};

	if (calls->source.count)
		source = calls->source.lines[index];
	return (struct call){
		.name = source.function ? source.function : frame->name,
		.file = source.file,
		.line = source.line,
		.module = frame->module,
		.kind = frame->kind,
		.inlined = index > 0,
	};
}
