#include "runtime/jit_map/frames.h"

#include <utlist.h>

enum { MAX_STORE_SIZE = 16 << 20 };

/* Immutable and never moved, so its address identifies it to the output thread. */
struct stored_frame {
	uint32_t number; /* 0 if the name is final */
	uint32_t line;
	char text[]; /* the function and the file, each with a NUL; empty if unknown */
};

struct frame_store {
	struct code_owner owner;
	uint64_t identity;
	struct intern_table frames;
	struct buffer scratch;
};

/* A code_owner without frames: the output thread applies these names in its destroy callback. */
struct name_updates {
	struct code_owner owner;
	uint64_t identity;
	struct intern_table frames;
};

static module_id add_module(struct profile *profile, uint64_t identity)
{
	struct module module = {.path = profile_add_string(profile, JIT_MODULE_PATH),
				.identity = identity};

	return profile_add_module(profile, &module);
}

static struct source_line get_source_line(const struct stored_frame *stored,
					  struct profile *profile)
{
	const char *function = *stored->text ? stored->text : ANONYMOUS_CODE_NAME;
	struct source_line source = {profile_add_string(profile, function), .line = stored->line};

	source.file = profile_add_string(profile, stored->text + strlen(stored->text) + 1);
	return source;
}

static struct frame describe_frame(struct code_owner *owner, uint64_t address,
				   struct naming *naming)
{
	const struct frame_store *store = container_of(owner, struct frame_store, owner);
	const struct stored_frame *stored = (const void *)address;
	struct source_line source = get_source_line(stored, naming->profile);

	return (struct frame){
		.kind = FRAME_JIT,
		.module = add_module(naming->profile, store->identity),
		.address = stored->number,
		.name = source.function,
		.file = source.file,
		.line = source.line,
		.unnamed = !*stored->text,
	};
}

static void destroy_store(struct code_owner *owner, struct naming *naming)
{
	struct frame_store *store = container_of(owner, struct frame_store, owner);

	intern_table_release(&store->frames);
	buffer_release(&store->scratch);
	free(store);
}

static void apply_name_updates(struct code_owner *owner, struct naming *naming)
{
	struct name_updates *updates = container_of(owner, struct name_updates, owner);
	module_id module = add_module(naming->profile, updates->identity);

	for (uint32_t id = 1; id <= intern_get_count(&updates->frames); id++) {
		const struct stored_frame *stored = intern_get_key(&updates->frames, id);
		struct source_line source = get_source_line(stored, naming->profile);

		profile_set_lines(naming->profile, module, stored->number,
				  (struct source_lines){&source, 1});
		vector_push(&naming->resolved_symbols, (struct symbols){module, stored->number});
	}
	intern_table_release(&updates->frames);
	free(updates);
}

/* Returns a buffer that is valid until the next call. */
static const struct buffer *serialize_name(struct jit_frames *frames, uint32_t number,
					   const struct code_name *name)
{
	if (!frames->store) {
		frames->store = NEW(struct frame_store);
		frames->store->owner = (struct code_owner){describe_frame, destroy_store,
							   code_owner_allocate_serial()};
		frames->store->identity = frames->identity;
	}

	struct buffer *out = &frames->store->scratch;

	out->size = 0;
	buffer_append(out, &(struct stored_frame){number, name->line}, sizeof(struct stored_frame));
	buffer_append_string(out, name->function ?: "");
	buffer_append_char(out, '\0');
	buffer_append_string(out, name->file ?: "");
	buffer_append_char(out, '\0');
	return out;
}

static struct unwound_frame store_frame(struct jit_frames *frames, const struct buffer *serialized)
{
	struct intern_table *table = &frames->store->frames;
	const void *stored =
		intern_get_key(table, intern_add(table, serialized->data, serialized->size));

	return (struct unwound_frame){(uintptr_t)stored, &frames->store->owner};
}

static uint64_t hash_name(const struct code_name *name, const struct buffer *serialized)
{
	return name->function ? XXH3_64bits(serialized->data, serialized->size) : 0;
}

bool jit_frames_bound_memory(struct jit_frames *frames)
{
	if (!frames->store || intern_get_memory(&frames->store->frames) < MAX_STORE_SIZE)
		return false;
	jit_frames_close_all(frames);
	frames->host->retire(frames->host, &TAKE(frames->store)->owner);
	return true;
}

struct unwound_frame jit_frames_make_final(struct jit_frames *frames, const struct code_name *name)
{
	return store_frame(frames, serialize_name(frames, 0, name));
}

struct deferred_frame *jit_frames_reuse(struct jit_frames *frames, uint64_t address,
					uint64_t time_ns)
{
	struct deferred_frame *deferred;

	HASH_FIND(hh, frames->open_by_address, &address, sizeof(address), deferred);
	if (deferred)
		deferred->used = (struct time_span){MIN(deferred->used.first_ns, time_ns),
						    MAX(deferred->used.last_ns, time_ns)};
	return deferred;
}

struct unwound_frame jit_frames_open(struct jit_frames *frames, uint64_t address, uint64_t time_ns,
				     const struct code_name *name)
{
	if (frames->deferred_count == MAX_DEFERRED_FRAMES || frames->last_number == UINT32_MAX)
		return jit_frames_make_final(frames, &(struct code_name){0});

	struct deferred_frame *deferred = NEW(struct deferred_frame);
	const struct buffer *serialized = serialize_name(frames, ++frames->last_number, name);

	*deferred = (struct deferred_frame){.address = address,
					    .used = {time_ns, time_ns},
					    .number = frames->last_number,
					    .is_open = true,
					    .name_hash = hash_name(name, serialized),
					    .frame = store_frame(frames, serialized)};
	HASH_ADD(hh, frames->open_by_address, address, sizeof(address), deferred);
	DL_APPEND(frames->deferred, deferred);
	frames->deferred_count++;
	return deferred->frame;
}

void jit_frames_rename(struct jit_frames *frames, struct deferred_frame *deferred,
		       const struct code_name *name)
{
	const struct buffer *serialized = serialize_name(frames, deferred->number, name);
	uint64_t hash = hash_name(name, serialized);

	if (hash == deferred->name_hash)
		return;
	deferred->name_hash = hash;
	if (!frames->updates) {
		frames->updates = NEW(struct name_updates);
		frames->updates->owner.destroy = apply_name_updates;
		frames->updates->identity = frames->identity;
	}
	intern_add(&frames->updates->frames, serialized->data, serialized->size);
}

void jit_frames_close(struct jit_frames *frames, struct deferred_frame *deferred)
{
	if (deferred->is_open && frames->open_by_address)
		HASH_DEL(frames->open_by_address, deferred);
	deferred->is_open = false;
}

void jit_frames_close_all(struct jit_frames *frames)
{
	struct deferred_frame *deferred = frames->open_by_address;

	for (; deferred; deferred = deferred->hh.next)
		deferred->is_open = false;
	HASH_CLEAR(hh, frames->open_by_address);
}

void jit_frames_finalize(struct jit_frames *frames, struct deferred_frame *deferred)
{
	jit_frames_close(frames, deferred);
	DL_DELETE(frames->deferred, deferred);
	frames->deferred_count--;
	free(deferred);
}

void jit_frames_flush_updates(struct jit_frames *frames)
{
	if (frames->updates)
		frames->host->retire(frames->host, &TAKE(frames->updates)->owner);
}

void jit_frames_deinit(struct jit_frames *frames)
{
	while (frames->deferred)
		jit_frames_finalize(frames, frames->deferred);
	jit_frames_flush_updates(frames);
	if (frames->store)
		frames->host->retire(frames->host, &TAKE(frames->store)->owner);
}
