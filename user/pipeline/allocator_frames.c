#include "pipeline/allocator_frames.h"

static bool has_any_prefix(const char *text, const char *const *prefixes)
{
	for (; *prefixes; prefixes++)
		if (strncmp(text, *prefixes, strlen(*prefixes)) == 0)
			return true;
	return false;
}

bool frame_is_in_allocator(const struct profile *profile, frame_id id)
{
	static const char *const libraries[] = {"libunspool-heap", "libjemalloc", "libtcmalloc",
						"libmimalloc", nullptr};
	static const char *const operators[] = {"operator new", nullptr};
	const struct frame *frame = profile_get_frame(profile, id);
	const char *path =
		profile_get_string(profile, profile_get_module(profile, frame->module)->path);

	return frame->kind == FRAME_NATIVE &&
	       (has_any_prefix(basename(path), libraries) ||
		has_any_prefix(profile_get_string(profile, frame->name), operators));
}
