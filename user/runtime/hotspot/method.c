#include "runtime/hotspot/method.h"

#include <fnmatch.h>

#include "profile/calls.h"

constexpr size_t MIN_TRIMMED_SIZE = 2 << 20;
constexpr size_t MAX_TABLE_SIZE = 64 << 20;
constexpr size_t MAX_LINE_TABLE_SIZE = 64 << 10;
constexpr size_t MAX_CLASS_DEPTH = 32;
constexpr uint64_t HAS_LINE_TABLE = 1; /* in ConstMethod's flags */

struct method_table_entry {
	uint64_t address;
	struct java_method *method;
	uint64_t batch_number;
	UT_hash_handle hh;
};

void java_method_drop(struct java_method *method)
{
	if (!method || --method->reference_count)
		return;
	free(method->name);
	free(method->file);
	free(method->lines);
	free(method);
}

/* The table is in the class file's order, which need not be that of the bytecode. */
static uint32_t find_line(struct java_location location)
{
	const struct java_method *method = location.method;
	const struct java_line *best = nullptr;

	for (const struct java_line *line = method->lines;
	     line && line < method->lines + method->line_count; line++)
		if (line->bytecode_index <= MAX(location.bytecode_index, 0) &&
		    (!best || line->bytecode_index > best->bytecode_index))
			best = line;
	return best && location.bytecode_index != UNKNOWN_BYTECODE_INDEX ? best->line : 0;
}

struct frame java_frame_describe_stub(const char *name, struct naming *naming)
{
	struct profile *profile = naming->profile;
	struct module module = {.path = profile_add_string(profile, JIT_MODULE_PATH)};

	return (struct frame){.kind = FRAME_JIT,
			      .module = profile_add_module(profile, &module),
			      .name = profile_add_string(profile, name)};
}

struct frame java_frame_describe(const struct java_location *locations, size_t count,
				 struct naming *naming)
{
	struct profile *profile = naming->profile;
	struct frame frame = java_frame_describe_stub(locations[0].method->name, naming);

	frame.file = profile_add_string(profile, locations[0].method->file);
	frame.line = find_line(locations[0]);
	/* Even with --no-inline, the daemon's default: these cost no debug file, and are most of
	 * Java. */
	if (count == 1)
		return frame;

	scoped(memory) struct source_line *lines = alloc_resize(nullptr, count, sizeof(*lines));

	/* The frame's number is a hash of the chain, so equal chains share it in all processes. */
	for (size_t i = 0; i < count; i++) {
		const struct java_method *method = locations[i].method;

		lines[i] = (struct source_line){i ? profile_add_string(profile, method->name) : 0,
						profile_add_string(profile, method->file),
						find_line(locations[i])};
		frame.address =
			XXH3_64bits_withSeed((uint64_t[]){method->content_hash, lines[i].line},
					     2 * sizeof(uint64_t), frame.address);
	}
	frame.address = frame.address >> 8 | 1;
	if (!profile_get_lines(profile, frame.module, frame.address).count) {
		profile_set_lines(profile, frame.module, frame.address,
				  (struct source_lines){lines, count});
		vector_push(&naming->resolved_symbols,
			    (struct symbols){frame.module, frame.address});
	}
	return frame;
}

static struct frame describe_frame(struct code_owner *owner, uint64_t bytecode_index,
				   struct naming *naming)
{
	struct java_location location = {container_of(owner, struct java_method, owner),
					 (int32_t)bytecode_index};

	return java_frame_describe(&location, 1, naming);
}

static void destroy_owner(struct code_owner *owner, struct naming *naming)
{
	java_method_drop(container_of(owner, struct java_method, owner));
}

/*
 * A hidden class's name ends in its address, and a lambda's has a counter too until JDK 20, as in
 * Main$$Lambda$14+0x0000000800c03000. Both differ between runs.
 */
static void remove_unstable_suffix(struct buffer *name)
{
	char *text = buffer_get_string(name);
	char *suffix = strrchr(text, '+');

	if (!suffix || strncmp(suffix, "+0x", 3) != 0 ||
	    suffix[3 + strspn(suffix + 3, "0123456789abcdef")])
		return;
	*suffix = '\0';

	char *counter = strstr(text, "$$Lambda$");

	name->size = counter ? counter - text + strlen("$$Lambda") : (size_t)(suffix - text);
}

static void read_pool_symbol(struct vm_reader *reader, uint64_t pool, uint64_t index,
			     struct buffer *out)
{
	uint64_t slot =
		pool + layout_get_offset(reader->layout, SIZEOF_POOL) + index * sizeof(slot);

	vm_read_symbol(reader, vm_read_integer(reader, slot, sizeof(slot)), out);
}

static bool is_builtin_loader_class(struct vm_reader reader, uint64_t klass)
{
	scoped(buffer) struct buffer name = {};

	vm_read_symbol(&reader, vm_read_field(&reader, klass, KLASS_NAME), &name);
	return !fnmatch("jdk/internal/loader/ClassLoaders$*", buffer_get_string(&name), 0);
}

/* The root of every class hierarchy is java.lang.Object, which the bootstrap loader defines. */
static bool is_bootstrap_loader_data(struct vm_reader reader, uint64_t klass, uint64_t data)
{
	for (size_t depth = 0; depth < MAX_CLASS_DEPTH; depth++) {
		uint64_t super = vm_read_field(&reader, klass, KLASS_SUPER);

		if (!super)
			return data && vm_read_field(&reader, klass, KLASS_LOADER_DATA) == data;
		klass = super;
	}
	return false;
}

/* The remains of an unloaded class must not pass this check. */
static bool is_class_permanent(struct vm_reader reader, uint64_t klass, uint64_t pool)
{
	constexpr unsigned COMPACT_HEADER_KLASS_SHIFT = 42;
	uint64_t data = vm_read_field(&reader, klass, KLASS_LOADER_DATA);
	uint64_t handle = vm_read_field(&reader, data, LOADER_OBJECT);

	if (!layout_has_field(reader.layout, LOADER_IS_FOR_HIDDEN_CLASS) ||
	    vm_read_field(&reader, data, LOADER_IS_FOR_HIDDEN_CLASS) ||
	    vm_read_field(&reader, klass, KLASS_POOL) != pool || reader.failed)
		return false;
	if (!handle)
		return is_bootstrap_loader_data(reader, klass, data);

	uint64_t base = vm_read_field(&reader, 0, VM_KLASS_BASE);
	unsigned shift = vm_read_field(&reader, 0, VM_KLASS_SHIFT) % 32;
	uint64_t header[2];

	vm_read_bytes(&reader, vm_read_integer(&reader, handle, sizeof(handle)), sizeof(header),
		      header);
	/* The class pointer follows the mark word, or is part of it with compact headers. */
	return is_builtin_loader_class(reader, base + ((header[1] & UINT32_MAX) << shift)) ||
	       is_builtin_loader_class(reader,
				       base + (header[0] >> COMPACT_HEADER_KLASS_SHIFT << shift));
}

/* Appends the name of the class to `name`, and sets the method's file and is_permanent. */
static void read_class(struct vm_reader *reader, uint64_t pool_address, struct buffer *name,
		       struct java_method *method)
{
	struct buffer file = {};
	struct vm_object pool;

	vm_read_object(reader, pool_address, layout_get_offset(reader->layout, SIZEOF_POOL), &pool);

	uint64_t klass = vm_object_get(&pool, POOL_HOLDER);

	method->is_permanent = is_class_permanent(*reader, klass, pool.address);
	vm_read_symbol(reader, vm_read_field(reader, klass, KLASS_NAME), name);
	remove_unstable_suffix(name);
	if (vm_object_get(&pool, POOL_FILE_INDEX)) {
		const char *separator = memrchr(name->data, '/', name->size);

		buffer_append(&file, name->data, separator ? separator + 1 - name->data : 0);
		read_pool_symbol(reader, pool.address, vm_object_get(&pool, POOL_FILE_INDEX),
				 &file);
	}
	for (size_t i = 0; i < name->size; i++)
		if (name->data[i] == '/')
			name->data[i] = '.';
	method->file = buffer_get_string(&file);
}

/* A class takes a dozen reads, so its facts are copied from another of its methods if possible. */
static void read_names(struct method_table *table, struct vm_reader *reader,
		       const struct vm_object *header, struct java_method *method)
{
	struct java_method **recent =
		&table->recent_classes[method->pool_cache * 0x9e3779b97f4a7c15 >>
				       (64 - RECENT_CLASS_BITS)];
	uint64_t pool = method->pool = vm_object_get(header, CONST_POOL);
	struct buffer name = {};

	if (*recent && (*recent)->pool == pool && (*recent)->pool_cache == method->pool_cache) {
		buffer_append(&name, (*recent)->name, (*recent)->class_name_size);
		method->file = alloc_string((*recent)->file);
		method->is_permanent = true;
	} else {
		read_class(reader, pool, &name, method);
	}
	method->class_name_size = name.size;
	buffer_append_char(&name, '.');
	read_pool_symbol(reader, pool, vm_object_get(header, CONST_NAME_INDEX), &name);
	method->name = buffer_get_string(&name);
	if (method->is_permanent && !reader->failed) {
		java_method_drop(*recent);
		method->reference_count++;
		*recent = method;
	}
}

static uint32_t decode_signed(const struct hotspot_vm *vm, struct reader *table)
{
	uint32_t value = hotspot_vm_decode_integer(vm, table);

	return value >> 1 ^ -(value & 1);
}

/* Each entry is a pair of deltas: 5 and 3 bits of a byte, or two integers after 0xff. */
static void read_lines(const struct hotspot_vm *vm, struct vm_reader *reader,
		       const struct vm_object *header, struct java_method *method)
{
	uint64_t start = method->bytecode_address + method->bytecode_size;
	uint64_t end = header->address + vm_object_get(header, CONST_WORD_COUNT) * sizeof(uint64_t);

	if (!(vm_object_get(header, CONST_FLAGS) & HAS_LINE_TABLE) || end <= start)
		return;

	size_t size = MIN(end - start, MAX_LINE_TABLE_SIZE);
	scoped(memory) uint8_t *bytes = alloc_resize(nullptr, size, 1);
	VECTOR(struct java_line) lines = {};
	struct java_line line = {};

	vm_read_bytes(reader, start, size, bytes);

	struct reader table = reader_make(bytes, size);

	for (uint8_t byte; (byte = reader_read_u8(&table));) {
		line.bytecode_index += byte == 0xff ? decode_signed(vm, &table) : byte >> 3U;
		line.line += byte == 0xff ? decode_signed(vm, &table) : byte & 7U;
		vector_push(&lines, line);
	}
	method->lines = lines.items;
	method->line_count = lines.count;
}

static uint64_t hash_header(const struct vm_object *header)
{
	uint64_t fields[] = {header->address, vm_object_get(header, CONST_POOL),
			     vm_object_get(header, CONST_WORD_COUNT),
			     vm_object_get(header, CONST_CODE_SIZE),
			     vm_object_get(header, CONST_NAME_INDEX)};

	return XXH3_64bits(fields, sizeof(fields));
}

static struct java_method *read_method(struct method_table *table, const struct hotspot_vm *vm,
				       struct vm_reader *reader, const struct vm_object *header,
				       uint64_t pool_cache)
{
	struct java_method *method = NEW(struct java_method);

	method->owner =
		(struct code_owner){describe_frame, destroy_owner, code_owner_allocate_serial()};
	method->reference_count = 1;
	method->header_hash = hash_header(header);
	method->pool_cache = pool_cache;
	method->bytecode_address = header->address + layout_get_offset(&vm->layout, SIZEOF_CONST);
	method->bytecode_size = vm_object_get(header, CONST_CODE_SIZE);
	read_names(table, reader, header, method);
	read_lines(vm, reader, header, method);
	if (reader->failed) {
		java_method_drop(method);
		return nullptr;
	}

	uint64_t hash = XXH3_64bits(method->lines, method->line_count * sizeof(*method->lines));

	hash = XXH3_64bits_withSeed(method->name, strlen(method->name), hash);
	method->content_hash = XXH3_64bits_withSeed(method->file, strlen(method->file), hash);
	return method;
}

static size_t get_entry_size(const struct method_table_entry *entry)
{
	const struct java_method *method = entry->method;

	return sizeof(*entry) + sizeof(*method) + strlen(method->name) + strlen(method->file) +
	       method->line_count * sizeof(*method->lines);
}

static void remove_entry(struct method_table *table, struct method_table_entry *entry)
{
	HASH_DEL(table->entries, entry);
	table->memory_size -= get_entry_size(entry);
	java_method_drop(entry->method);
	free(entry);
}

/* Returns `entry` if it is still right, else its replacement or nullptr. */
static struct method_table_entry *verify_entry(struct method_table *table,
					       struct method_table_entry *entry,
					       const struct hotspot_vm *vm,
					       struct vm_reader *reader, uint64_t address)
{
	struct vm_object header;

	vm_read_object(reader, vm_read_field(reader, address, METHOD_CONST),
		       layout_get_offset(&vm->layout, SIZEOF_CONST), &header);

	uint64_t pool_cache = vm_read_field(reader, vm_object_get(&header, CONST_POOL), POOL_CACHE);
	bool has_same_header = entry && entry->method->header_hash == hash_header(&header) &&
			       entry->method->pool_cache == pool_cache;

	/* A class that takes the memory of an unloaded one can have the same header. */
	if (has_same_header && entry->method->is_permanent)
		return entry;

	struct java_method *method = read_method(table, vm, reader, &header, pool_cache);

	if (has_same_header && method && method->content_hash == entry->method->content_hash &&
	    !method->is_permanent) {
		java_method_drop(method);
		return entry;
	}
	if (entry)
		remove_entry(table, entry);
	if (!method || table->memory_size > MAX_TABLE_SIZE) {
		java_method_drop(method);
		return nullptr;
	}
	entry = NEW(struct method_table_entry);
	entry->address = address;
	entry->method = method;
	HASH_ADD(hh, table->entries, address, sizeof(address), entry);
	table->memory_size += get_entry_size(entry);
	return entry;
}

struct java_method *method_table_read(struct method_table *table, const struct hotspot_vm *vm,
				      struct remote_reader *remote, uint64_t address)
{
	struct vm_reader reader = {remote, &vm->layout};
	struct method_table_entry *entry;

	HASH_FIND(hh, table->entries, &address, sizeof(address), entry);
	if (!entry || !entry->method->is_permanent || entry->batch_number != table->batch_number)
		entry = verify_entry(table, entry, vm, &reader, address);
	if (!entry)
		return nullptr;
	entry->batch_number = table->batch_number;
	entry->method->reference_count++;
	return entry->method;
}

void method_table_trim(struct method_table *table)
{
	struct method_table_entry *entry, *next;

	if (table->memory_size < MIN(table->retained_size + MIN_TRIMMED_SIZE, MAX_TABLE_SIZE))
		return;
	HASH_ITER(hh, table->entries, entry, next)
		if (entry->method->reference_count == 1)
			remove_entry(table, entry);
	table->retained_size = table->memory_size;
}

void method_table_deinit(struct method_table *table)
{
	while (table->entries)
		remove_entry(table, table->entries);
	for (size_t i = 0; i < ARRAY_SIZE(table->recent_classes); i++)
		java_method_drop(table->recent_classes[i]);
}
