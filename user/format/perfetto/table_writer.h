/*
 * One sequence being written. The table_write functions return the iid of a model entry on the
 * sequence (0 for id 0), and on first use define that iid in the sequence's next packet.
 */
#pragma once

#include "format/perfetto/block_writer.h"
#include "format/perfetto/id_map.h"

#define ENTRY(KIND) PERFETTO__INTERNED_ENTRY__ENTRY_##KIND

struct table_writer {
	struct profile *profile;
	struct block_writer *blocks;
	uint32_t sequence_id;

	struct id_map iids[TABLE_COUNT];
	struct buffer definitions;	  /* not yet in a packet */
	VECTOR(uint64_t) function_starts; /* by name's iid */
};

/* Clears every iid and frees the memory. The next packet must have STATE_CLEARED. */
void table_writer_clear(struct table_writer *tables);
/* Writes `packet` on this sequence, with the pending definitions. */
void table_writer_send(struct table_writer *tables, Perfetto__TracePacket *packet);
void table_writer_send_definitions(struct table_writer *tables);
void table_writer_define(struct table_writer *tables, Perfetto__InternedEntry__EntryCase kind,
			 void *message);

uint32_t table_write_string(struct table_writer *tables, enum table table, string_id id);
uint32_t table_write_module(struct table_writer *tables, module_id id);
uint32_t table_write_process(struct table_writer *tables, process_id id);
uint32_t table_write_thread(struct table_writer *tables, thread_id id);
uint32_t table_write_activities(struct table_writer *tables, activities_id id);
uint32_t table_write_label_set(struct table_writer *tables, label_set_id id);

/* Returns the iid of `id`, or 0 if it has none on this sequence. */
static inline uint32_t table_writer_find(const struct table_writer *tables, enum table table,
					 uint32_t id)
{
	return id_map_get(&tables->iids[table], id);
}

/* Stores the iid of `id`. Returns true if it is new, and the caller must define it. */
static inline bool table_writer_assign(struct table_writer *tables, enum table table, uint32_t id,
				       uint32_t *iid)
{
	struct id_map *iids = &tables->iids[table];

	*iid = id_map_get(iids, id);
	if (*iid || !id)
		return false;
	*iid = iids->count + 1;
	id_map_put(iids, id, *iid);
	return true;
}
