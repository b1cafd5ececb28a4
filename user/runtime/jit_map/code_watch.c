#include "runtime/jit_map/code_watch.h"

#include <sys/uio.h>
#include <utlist.h>

#include "base/clock.h"

#define MIN_INTERVAL_NS (200 * NS_PER_MS)
/* About 100 times the cost of reading one frame's code. */
#define INTERVAL_PER_FRAME_NS (50 * NS_PER_US)

enum { BATCH_SIZE = 256 };

bool code_watch_should_start(const struct code_watch *watch, const struct jit_frames *frames,
			     uint64_t now)
{
	return frames->deferred && now >= watch->started_ns + MIN_INTERVAL_NS +
						   frames->deferred_count * INTERVAL_PER_FRAME_NS;
}

void code_watch_start(struct code_watch *watch, const struct jit_frames *frames, uint64_t now)
{
	struct deferred_frame *deferred;

	watch->previous_ns = watch->started_ns;
	watch->started_ns = now;
	DL_FOREACH(frames->deferred, deferred)
		vector_push(&watch->codes,
			    (struct watched_code){
				    deferred,
				    deferred->address - deferred->address % CODE_FINGERPRINT_SIZE});
}

void code_watch_read(struct code_watch *watch, uint32_t tid)
{
	for (size_t first = 0; first < watch->codes.count;) {
		struct watched_code *codes = watch->codes.items + first;
		size_t count = MIN(watch->codes.count - first, BATCH_SIZE);
		struct iovec local[BATCH_SIZE];
		struct iovec remote[BATCH_SIZE];

		for (size_t i = 0; i < count; i++) {
			local[i] = (struct iovec){codes[i].fingerprint, CODE_FINGERPRINT_SIZE};
			remote[i] = (struct iovec){(void *)codes[i].address, CODE_FINGERPRINT_SIZE};
		}

		ssize_t size = process_vm_readv((pid_t)tid, local, count, remote, count, 0);
		size_t read = MAX(size, 0) / CODE_FINGERPRINT_SIZE;

		if (size < 0 && errno != EFAULT)
			return;
		for (size_t i = 0; i < read; i++)
			codes[i].was_read = true;
		first += MIN(read + 1, count);
	}
}

void code_watch_finish(struct code_watch *watch, struct jit_scan_job *scan)
{
	vector_for_each(code, &watch->codes) {
		struct deferred_frame *deferred = code->deferred;
		struct code_observation observation = {
			deferred->address,
			code->address,
			code->fingerprint,
			CODE_FINGERPRINT_SIZE,
			{deferred->has_fingerprint ? watch->previous_ns : 0, watch->started_ns}};

		if (!code->was_read)
			continue;
		for (size_t i = 0; i < NAME_FILE_COUNT; i++)
			name_file_check(&scan->files[i], observation);
		deferred->has_fingerprint = true;
	}
	vector_deinit(&watch->codes);
}
