#include "symbol/debug_index.h"

#include <fcntl.h>
#include <fts.h>

static void set_entry(struct debug_index_entry *entry, const char *path, bool has_dwarf)
{
	free(entry->path);
	free(entry->conflicting_path);
	*entry = (struct debug_index_entry){.path = alloc_string(path), .has_dwarf = has_dwarf};
}

static void add_by_build_id(struct debug_index *index, const struct elf_file *elf, const char *path)
{
	struct debug_index_entry *entry = vector_get_or_extend(
		&index->entries, intern_add(&index->keys, &elf->build_id, sizeof(elf->build_id)));

	if (debug_file_has_dwarf(elf) || !entry->path)
		set_entry(entry, path, debug_file_has_dwarf(elf));
}

/* Builds that differ only in names or line numbers have equal allocated sections. */
static void add_by_identity(struct debug_index *index, const struct elf_file *elf, const char *path,
			    enum identity_kind kind)
{
	uint64_t identity = file_identity_compute_for_candidate(elf, kind);
	bool has_dwarf = debug_file_has_dwarf(elf);

	if (!identity)
		return;

	struct debug_index_entry *entry = vector_get_or_extend(
		&index->entries, intern_add(&index->keys, &identity, sizeof(identity)));
	uint64_t content_hash = identity;

	if (kind == IDENTITY_SYMBOLS || kind == IDENTITY_SECTIONS)
		content_hash = file_identity_compute_for_candidate(
			elf, has_dwarf ? IDENTITY_DEBUGLINK : IDENTITY_SYMBOLS);
	if (!entry->path || has_dwarf > entry->has_dwarf) {
		set_entry(entry, path, has_dwarf);
		entry->content_hash = content_hash;
	} else if (has_dwarf == entry->has_dwarf && content_hash != entry->content_hash &&
		   !entry->conflicting_path) {
		entry->conflicting_path = alloc_string(path);
	}
}

static void add_file(struct debug_index *index, const char *path, enum identity_kind kind)
{
	scoped(elf_file) struct elf_file *elf = debug_file_open(AT_FDCWD, path);

	if (!elf || !(debug_file_has_dwarf(elf) || elf_file_find_section(elf, ".symtab")))
		return;
	if (kind == IDENTITY_NONE && elf->build_id.size)
		add_by_build_id(index, elf, path);
	else if (kind != IDENTITY_NONE && !elf->build_id.size && elf->type != ET_REL)
		add_by_identity(index, elf, path, kind);
}

static void add_directory(struct debug_index *index, const char *directory, enum identity_kind kind)
{
	FTS *tree = fts_open((char *[]){(char *)directory, nullptr},
			     FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, nullptr);

	if (!tree)
		return;
	for (const FTSENT *entry; (entry = fts_read(tree));)
		if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
			add_file(index, entry->fts_path, kind);
	fts_close(tree);
}

static struct debug_index_entry find_entry(struct debug_index *index, enum identity_kind kind,
					   const void *key, size_t key_size)
{
	for (size_t i = 0; !index->is_scanned[kind] && i < index->search->directory_count; i++)
		add_directory(index, index->search->directories[i], kind);
	index->is_scanned[kind] = true;
	return *vector_get_or_extend(&index->entries, intern_find(&index->keys, key, key_size));
}

const char *debug_index_find(struct debug_index *index, const struct build_id *id)
{
	return find_entry(index, IDENTITY_NONE, id, sizeof(*id)).path;
}

struct debug_index_entry debug_index_find_identity(struct debug_index *index, uint64_t identity)
{
	return find_entry(index, file_identity_get_kind(identity), &identity, sizeof(identity));
}

void debug_index_deinit(struct debug_index *index)
{
	vector_for_each(entry, &index->entries) {
		free(entry->path);
		free(entry->conflicting_path);
	}
	vector_deinit(&index->entries);
	intern_table_release(&index->keys);
}
