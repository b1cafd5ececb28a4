// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Appends tagged sections to the sample under construction. */
#pragma once

#include "lib/sample_scratch.h"

/* Returns space for a payload of up to `capacity` bytes, or nullptr. Nothing is appended yet. */
static __always_inline void *reserve_section(struct sample_scratch *scratch, const __u64 capacity)
{
	const __u64 max_offset = MAX_SECTIONS_SIZE - sizeof(struct section_header) - capacity;
	__u64 offset = scratch->record.sections_size;

	if (offset > max_offset)
		return nullptr;
	return scratch->sections + clamp_to_limit(offset, max_offset) +
	       sizeof(struct section_header);
}

/* Appends the section whose `payload` the last call of reserve_section() returned. */
static __always_inline void commit_section(struct sample_scratch *scratch, void *payload,
					   struct section_header header)
{
	((struct section_header *)payload)[-1] = header;
	scratch->record.sections_size += sizeof(header) + header.size;
}
