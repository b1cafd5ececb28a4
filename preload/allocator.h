/* The allocator that the program would have used without this library. */
#pragma once

/* Finds its functions on the first call. Returns false in calls that this search itself makes. */
bool allocator_resolve(void);
/* Whether `code` is in the file that defines the allocator's malloc(). */
bool allocator_contains(const void *code);
