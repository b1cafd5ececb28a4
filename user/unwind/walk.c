#include "unwind/walk.h"

static bool find_region(struct walk *walk, uint64_t address, struct code_region *out)
{
	const struct code_region *known = walk_find_cached_region(walk, address);

	if (known) {
		*out = *known;
		return true;
	}

	enum lookup lookup = walk->source->find_region(walk->source, address, out);

	if (lookup == LOOKUP_PENDING)
		walk->lookup_status = lookup;
	if (lookup == LOOKUP_FOUND)
		walk->regions[walk->regions_found++ % MAX_CACHED_REGIONS] = *out;
	return lookup == LOOKUP_FOUND;
}

bool walk_locate(struct walk *walk, uint64_t pc, enum site_kind kind, struct site *out)
{
	out->kind = kind;
	/* The width of a pointer signature depends on the kernel's configuration. */
	for (const uint8_t *bits = walk->arch->address_bits; *bits && !walk->lookup_status;
	     bits++) {
		out->pc = pc & make_low_mask(*bits);
		if (find_region(walk, out->pc - site_get_pc_adjustment(kind), &out->region))
			return true;
	}
	return false;
}

void walk_open_code(struct walk *walk, const struct site *site, struct code *code)
{
	code_init(code, walk->arch, walk->source, &site->region);
}

bool walk_close_code(struct walk *walk, const struct code *code)
{
	walk->lookup_status = walk->lookup_status ?: code->lookup_status;
	walk->budget -= CODE_BUDGET - code->budget;
	return !code->lookup_status;
}

void *walk_get_section_copy(struct walk *walk, enum section_type type)
{
	struct section_view section = walk->input->sections[type];
	void *copy = walk->section_copies[type];

	if (walk->copied_sections & 1U << type)
		return copy;
	walk->copied_sections |= 1U << type;
	memset(copy, 0, SECTION_COPY_SIZE);
	if (section.size)
		memcpy(copy, section.bytes, MIN(section.size, SECTION_COPY_SIZE));
	return copy;
}
