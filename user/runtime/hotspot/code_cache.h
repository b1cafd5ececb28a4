/*
 * The blobs and interpreted methods of one JVM, by address and time. For the drain thread.
 *
 * The JVM is read after the sample was taken, and it reuses the memory of both. So an entry is used
 * for a sample only with proof that it describes what was at its address then:
 *
 * - A blob has the identity that BPF captured for that address.
 * - A method was read after a sample that ran it, and no class was unloaded between the two (they
 *   have the same epoch). It then serves every sample of that epoch.
 * - A method whose class can never be unloaded was read before the sample.
 * - Without a captured identity, a blob was read both before and after the sample, or after it in a
 *   JVM that had freed no code yet.
 *
 * All that the samples of one poll lack is requested in one batch, and those samples are deferred.
 */
#pragma once

#include "runtime/hotspot/code_blob.h"
#include "runtime/runtime.h"

struct hotspot_cache;

enum cache_result : uint8_t {
	CACHE_FOUND,
	CACHE_ABSENT,  /* nothing is there, or what was there at the sample cannot be known */
	CACHE_PENDING, /* it has been requested */
};

/* Borrows `process` and `vm`. */
struct hotspot_cache *hotspot_cache_create(struct runtime_process *process,
					   const struct hotspot_vm *vm);
void hotspot_cache_destroy(struct hotspot_cache *cache); /* takes nullptr */

/* What is known about the JVM at the time of one sample. */
struct java_sample {
	uint64_t time_ns;
	const struct hotspot_sample *capture; /* nullptr until BPF has the JVM's settings */
	size_t cursor;			      /* the index of the last match in capture->blobs */
};

/* `section` is the sample's SECTION_HOTSPOT. It is borrowed, and may be absent. */
struct java_sample java_sample_make(uint64_t time_ns, struct section_view section);

/* Results are valid until the sample is queued or deferred. */
enum cache_result hotspot_cache_find_blob(struct hotspot_cache *cache, struct java_sample *sample,
					  uint64_t address, struct code_blob **out);
/* `pool_cache` is from the interpreted frame that holds `address`; 0 if a register held it. */
enum cache_result hotspot_cache_find_method(struct hotspot_cache *cache,
					    const struct java_sample *sample, uint64_t address,
					    uint64_t pool_cache, struct java_method **out);
/* Whether a lookup for the latest sample, taken at `time_ns`, returned CACHE_PENDING. */
bool hotspot_cache_is_pending(const struct hotspot_cache *cache, uint64_t time_ns);
