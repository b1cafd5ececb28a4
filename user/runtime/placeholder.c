#include "runtime/placeholder.h"

#include "base/scope.h"
#include "profile/calls.h"

struct placeholder_owner {
	struct code_owner owner;
	const char *language;
};

static struct frame describe_placeholder(struct code_owner *owner, uint64_t address,
					 struct naming *naming)
{
	const char *language = container_of(owner, struct placeholder_owner, owner)->language;
	struct profile *profile = naming->profile;
	scoped(memory) char *name = nullptr;

	if (address == PLACEHOLDER_MISSING_FRAMES)
		return *profile_get_frame(profile,
					  profile_add_marker(profile, TRUNCATED_FRAME_NAME));
	if (address == PLACEHOLDER_GARBAGE_COLLECTION)
		return (struct frame){.kind = FRAME_INTERPRETED,
				      .name = profile_add_string(profile, "[garbage collection]")};
	if (address == PLACEHOLDER_JIT_CODE) {
		struct module module = {.path = profile_add_string(profile, JIT_MODULE_PATH)};

		name = alloc_printf("[%s JIT code]", language);
		return (struct frame){.kind = FRAME_JIT,
				      .module = profile_add_module(profile, &module),
				      .name = profile_add_string(profile, name)};
	}
	name = alloc_printf("[unknown %s code]", language);
	return (struct frame){.kind = FRAME_INTERPRETED,
			      .name = profile_add_string(profile, name),
			      .unnamed = true};
}

static void destroy_owner(struct code_owner *owner, struct naming *naming)
{
	free(container_of(owner, struct placeholder_owner, owner));
}

struct code_owner *placeholder_owner_create(const char *language)
{
	struct placeholder_owner *placeholders = NEW(struct placeholder_owner);

	*placeholders = (struct placeholder_owner){
		{describe_placeholder, destroy_owner, code_owner_allocate_serial()}, language};
	return &placeholders->owner;
}
