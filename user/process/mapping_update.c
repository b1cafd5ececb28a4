#include "process/mapping_update.h"

/* A JIT that reuses an unloaded library's addresses must not cause a comparison per mprotect(). */
constexpr uint8_t MAX_COPY_ATTEMPTS = 4;

typedef VECTOR(struct mapping) mapping_vector;

/* Appends the parts of file mappings that are visible in [start, end). Borrows their binaries. */
static void collect_file_mappings(const struct address_space *space, uint64_t start, uint64_t end,
				  mapping_vector *out)
{
	struct mapping mapping;

	for (; address_space_find_next(space, start, end, &mapping); start = mapping.end)
		if (mapping.binary)
			vector_push(out, mapping);
}

void mapping_update_apply_record(struct live_process *process, const struct mapping_record *record,
				 mapping_resolver *resolve)
{
	scoped(vector) mapping_vector replaced = {0};

	if (!mapping_record_has_file(record))
		collect_file_mappings(process->space, record->start, record->end, &replaced);
	/* The binaries stay valid: an unreferenced one is freed only by binary_set_expire(). */
	address_space_map(&process->space, resolve(process, record));
	vector_for_each(old, &replaced) {
		const struct mapping_record *file = old->binary->first_mapping;
		uint8_t attempts = old->binary->state == BINARY_OPEN ? 0 : file->copy_attempts;

		if (attempts == MAX_COPY_ATTEMPTS ||
		    (old->binary->state == BINARY_NOT_ELF && !file->key.copy_address))
			continue;

		scoped(memory) struct mapping_record *copy = mapping_record_create_code_copy(
			file, record, old->start, old->end, old->file_offset);

		copy->copy_attempts = attempts + 1;
		address_space_map(&process->space, resolve(process, copy));
	}
}

static bool is_same_code(const struct mapping *known, const struct mapping_record *actual)
{
	if (!known->binary)
		return !mapping_record_has_file(actual);

	const struct mapping_record *file = known->binary->first_mapping;
	const struct elf_file *elf = binary_resolve(known->binary)->file.elf;

	if (!mapping_record_has_file(actual))
		return file->key.copy_address;
	/* Paths differ after a rename or under another root. Overlayfs alters high inode bits. */
	return known->start - known->file_offset == actual->start - actual->file_offset &&
	       !file->key.copy_address == !actual->key.copy_address &&
	       (strcmp(file->path, actual->path) == 0 ||
		(elf && (uint32_t)elf->status.st_ino == (uint32_t)actual->key.inode));
}

static bool is_known(const struct address_space *space, const struct mapping_record *actual)
{
	struct mapping known;

	for (uint64_t address = actual->start; address < actual->end; address = known.end)
		if (!address_space_find(space, address, &known) || !is_same_code(&known, actual))
			return false;
	return true;
}

/* Files in [start, end) lose their names, so that code which is moved there cannot get them. */
static void invalidate_files(struct live_process *process, uint64_t start, uint64_t end)
{
	scoped(vector) mapping_vector unmapped = {0};

	collect_file_mappings(process->space, start, end, &unmapped);
	vector_for_each(old, &unmapped)
		if (!address_space_overlaps(process->recent_mappings, old->start, old->end))
			address_space_map(&process->space,
					  (struct mapping){.start = old->start, .end = old->end});
}

void mapping_update_reconcile(struct live_process *process, const struct snapshot *snapshot,
			      mapping_resolver *resolve)
{
	uint64_t previous_end = 0;

	vector_for_each(entry, &snapshot->mappings) {
		const struct mapping_record *actual = *entry;

		invalidate_files(process, previous_end, actual->start);
		previous_end = actual->end;
		if (!address_space_overlaps(process->recent_mappings, actual->start, actual->end) &&
		    !is_known(process->space, actual))
			mapping_update_apply_record(process, actual, resolve);
	}
	/* An empty snapshot means that /proc could not be read. */
	if (previous_end)
		invalidate_files(process, previous_end, UINT64_MAX);
}
