// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Copies the state of annotate.h, whose address is in the last word of the main stack. */
#pragma once

#include "lib/sections.h"
#include "unspool/annotation_state.h"

static __always_inline void capture_annotations(const struct sampled_task *sampled)
{
	struct sample_scratch *scratch = sampled->scratch;
	/* Only the program's file name, at most a page, lies between this and the stack's end. */
	__u64 last_word = ((sampled->task->mm->env_end + 8) | (COPY_PAGE_SIZE - 1)) - 7;
	__u64 state = 0;

	read_user(sampled->remote, &state, sizeof(state), last_word);
	if (state >> 56)
		read_user(sampled->remote, &state, sizeof(state), last_word + COPY_PAGE_SIZE);
	if (!state)
		return;

	struct unspool_annotation_state *annotations =
		reserve_section(scratch, sizeof(*annotations));

	if (annotations && !read_user(sampled->remote, annotations, sizeof(*annotations), state) &&
	    annotations->magic == UNSPOOL_ANNOTATION_MAGIC)
		commit_section(scratch, annotations,
			       (struct section_header){.type = SECTION_ANNOTATIONS,
						       .size = sizeof(*annotations)});
}
