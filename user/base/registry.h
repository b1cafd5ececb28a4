/* Lists that the linker assembles, so that a command or format is declared only in its own file. */
#pragma once

/* Adds the static `struct type` called name to the list of that type. */
#define REGISTER(type, name)                              \
	static const struct type *const registered_##name \
		__attribute__((used, section("registry_" #type))) = &(name)

#define DECLARE_REGISTRY(type)                                                              \
	extern const struct type *const type##_list[] __asm__("__start_registry_" #type)    \
		__attribute__((weak));                                                      \
	extern const struct type *const type##_list_end[] __asm__("__stop_registry_" #type) \
		__attribute__((weak))

/* item points to a pointer to each entry, in the order of the files' paths. */
#define registry_for_each(item, type) \
	for (const struct type *const *item = type##_list; (item) != type##_list_end; (item)++)
