/* Accessors for the variable-size parts that follow a struct sample_record. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "abi/record.h"
#include "unspool/annotation_state.h"

/*
 * The user addresses, leaf first, that the kernel found through frame pointers. Only perf.data has
 * this section, in samples without a window.
 */
constexpr enum section_type SECTION_CALL_CHAIN = (enum section_type)0x100;

static inline const uint64_t *raw_sample_get_kernel_stack(const struct sample_record *record)
{
	return (const uint64_t *)(record + 1);
}

static inline const uint8_t *raw_sample_get_sections(const struct sample_record *record)
{
	return (const uint8_t *)(raw_sample_get_kernel_stack(record) + record->kernel_depth);
}

static inline const uint8_t *raw_sample_get_windows(const struct sample_record *record)
{
	return raw_sample_get_sections(record) + record->sections_size;
}

/* Returns the section after `previous`, the first if that is nullptr, or nullptr at the end. */
static inline const struct section_header *raw_sample_next_section(
	const struct sample_record *record, const struct section_header *previous)
{
	const uint8_t *next = previous ? (const uint8_t *)(previous + 1) + previous->size :
					 raw_sample_get_sections(record);

	return next < raw_sample_get_windows(record) ? (const struct section_header *)next :
						       nullptr;
}

static inline struct section_view raw_sample_find_section(const struct sample_record *record,
							  enum section_type type)
{
	for (const struct section_header *section = nullptr;
	     (section = raw_sample_next_section(record, section));)
		if (section->type == type)
			return (struct section_view){.bytes = section + 1, .size = section->size};
	return (struct section_view){};
}

static inline bool raw_sample_has_incremental_section(const struct sample_record *record)
{
	for (const struct section_header *section = nullptr;
	     (section = raw_sample_next_section(record, section));)
		if (section->flags & SECTION_IS_INCREMENTAL)
			return true;
	return false;
}

/* Returns nullptr if there are none. The profiled program controls the content. */
static inline const struct unspool_annotation_state *raw_sample_get_annotations(
	const struct sample_record *record)
{
	return raw_sample_find_section(record, SECTION_ANNOTATIONS).bytes;
}
