/* Scope guards. Initialize every guarded variable where it is declared. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define scoped(name) __attribute__((cleanup(name##_release)))

/* Makes scoped(type) work on a `struct type *` that has a type_destroy(). */
#define DEFINE_SCOPED(type)                                      \
	static inline void type##_release(struct type **guarded) \
	{                                                        \
		type##_destroy(*guarded);                        \
	}

/* Moves a pointer out of its guard. */
#define TAKE(pointer)                               \
	({                                          \
		typeof(pointer) taken_ = (pointer); \
		(pointer) = nullptr;                \
		taken_;                             \
	})

static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

static inline void fd_release(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

static inline void stream_release(FILE **stream)
{
	if (*stream)
		fclose(*stream);
}

static inline void memory_release(void *pointer_to_pointer)
{
	free(*(void **)pointer_to_pointer);
}
