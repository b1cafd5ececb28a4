/*
 * The later segments of a long wait have no section, so the suspended tasks of its first segment
 * are kept. They cannot change while their event loop's thread is blocked.
 */
#pragma once

#include "abi/record.h"
#include "base/buffer.h"
#include "base/reader.h"
#include "base/vector.h"

struct python_open_wait {
	uint32_t tid;
	bool has_ended;
	struct buffer items;
};

typedef VECTOR(struct python_open_wait) python_open_waits;

void python_open_waits_deinit(python_open_waits *waits);
/*
 * Returns the items that describe the tasks during the sample `head`: `items`, or those of the
 * wait's first segment. They are valid until the next call.
 */
struct reader python_open_waits_update(python_open_waits *waits, const struct sample_header *head,
				       struct reader items);
