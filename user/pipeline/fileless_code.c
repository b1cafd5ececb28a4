#include "pipeline/fileless_code.h"

#include "profile/calls.h"

struct kernel_code {
	struct code_owner owner;
	const struct kernel_namer *namer;
	struct freed_code_record freed; /* valid once there is a successor */
	struct kernel_code *_Atomic successor;
	/* Owned by the output thread: */
	struct kernel_functions *functions;
	uint32_t functions_generation;
};

static void free_owner(struct code_owner *owner, struct naming *naming)
{
	free(owner);
}

static void destroy_kernel_code(struct code_owner *owner, struct naming *naming)
{
	free(container_of(owner, struct kernel_code, owner)->functions);
	free(owner);
}

static struct frame describe_kernel_frame(struct code_owner *owner, uint64_t address,
					  struct naming *naming)
{
	struct kernel_code *self = container_of(owner, struct kernel_code, owner);
	struct profile *profile = naming->profile;

	/* The address of a caller has had 1 subtracted. */
	if (address == KERNEL_FRAMES_OMITTED - 1)
		return *profile_get_frame(profile,
					  profile_add_marker(profile, TRUNCATED_FRAME_NAME));
	for (const struct kernel_code *code = self; code->successor; code = code->successor) {
		if (address - code->freed.address >= code->freed.size)
			continue;

		struct module module = {.path = profile_add_string(profile, "kernel")};

		return (struct frame){.kind = FRAME_KERNEL,
				      .module = profile_add_module(profile, &module),
				      .name = profile_add_string(profile, code->freed.name),
				      .address = address - code->freed.address};
	}
	if (self->functions_generation != naming->generation) {
		free(self->functions);
		self->functions = NEW(struct kernel_functions);
		self->functions_generation = naming->generation;
	}
	return kernel_name_frame(self->namer, self->functions, address, profile);
}

struct code_owner *kernel_code_create(const struct kernel_namer *namer)
{
	struct kernel_code *code = NEW(struct kernel_code);

	*code = (struct kernel_code){
		{describe_kernel_frame, destroy_kernel_code, code_owner_allocate_serial()}, namer};
	return &code->owner;
}

struct code_owner *kernel_code_create_successor(struct code_owner *old,
						const struct freed_code_record *freed)
{
	struct kernel_code *code = container_of(old, struct kernel_code, owner);
	struct code_owner *next = kernel_code_create(code->namer);

	code->freed = *freed;
	code->successor = container_of(next, struct kernel_code, owner);
	return next;
}

struct code_owner *kernel_code_get_successor(struct code_owner *old)
{
	return &container_of(old, struct kernel_code, owner)->successor->owner;
}

static struct frame describe_anonymous_frame(struct code_owner *owner, uint64_t address,
					     struct naming *naming)
{
	struct module module = {.path = profile_add_string(naming->profile, JIT_MODULE_PATH)};

	return (struct frame){.kind = FRAME_JIT,
			      .module = profile_add_module(naming->profile, &module),
			      .name = profile_add_string(naming->profile, ANONYMOUS_CODE_NAME),
			      .unnamed = true};
}

struct code_owner *anonymous_code_create(void)
{
	struct code_owner *owner = NEW(struct code_owner);

	*owner = (struct code_owner){describe_anonymous_frame, free_owner,
				     code_owner_allocate_serial()};
	return owner;
}
