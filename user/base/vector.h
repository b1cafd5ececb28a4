/* Typed growable arrays. A zeroed vector is empty. The macros evaluate `vector` more than once. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

#define VECTOR(type)             \
	struct {                 \
		type *items;     \
		size_t count;    \
		size_t capacity; \
	}

static inline void *vector_grow(void *items, size_t *capacity, size_t min_capacity,
				size_t item_size)
{
	if (items && min_capacity <= *capacity)
		return items;
	*capacity = MAX(MAX(min_capacity, 8), *capacity * 2);
	return alloc_resize(items, *capacity, item_size);
}

#define vector_reserve(vector, min_capacity)                                               \
	((vector)->items = vector_grow((vector)->items, &(vector)->capacity, min_capacity, \
				       sizeof(typeof(*(vector)->items))))

#define vector_push(vector, ...)                                  \
	({                                                        \
		typeof(*(vector)->items) pushed_ = (__VA_ARGS__); \
		vector_reserve(vector, (vector)->count + 1);      \
		(vector)->items[(vector)->count++] = pushed_;     \
	})

/* Returns a pointer to item `index`, first extending the vector with zeroed items if necessary. */
#define vector_get_or_extend(vector, index)                                                        \
	({                                                                                         \
		size_t index_ = (index);                                                           \
		if (index_ >= (vector)->count) {                                                   \
			vector_reserve(vector, index_ + 1);                                        \
			memset((vector)->items + (vector)->count, 0,                               \
			       (index_ + 1 - (vector)->count) * sizeof(typeof(*(vector)->items))); \
			(vector)->count = index_ + 1;                                              \
		}                                                                                  \
		&(vector)->items[index_];                                                          \
	})

#define vector_for_each(item, vector)                          \
	for (typeof(*(vector)->items) *item = (vector)->items; \
	     (item) && (item) < (vector)->items + (vector)->count; (item)++)

#define vector_sort(vector, compare)                                                              \
	do {                                                                                      \
		if ((vector)->count > 1)                                                          \
			qsort((vector)->items, (vector)->count, sizeof(typeof(*(vector)->items)), \
			      compare);                                                           \
	} while (0)

#define vector_deinit(vector) (free((vector)->items), memset(vector, 0, sizeof(*(vector))))

/* `items` comes first, so one guard serves every vector: scoped(vector) VECTOR(int) list = {0}. */
static inline void vector_release(void *vector)
{
	free(*(void **)vector);
}

/* For qsort callbacks. */
#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))
