#include "source/perf_data/kernel_symbols.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/untrusted.h"
#include "source/perf_data/header.h"

constexpr size_t MAX_RANGES = 1 << 16;

static struct build_id read_running_build_id(void)
{
	scoped(fd) int fd = open("/sys/kernel/notes", O_RDONLY | O_CLOEXEC);
	char content[4096];
	ssize_t content_size = fd < 0 ? 0 : read(fd, content, sizeof(content));
	struct build_id id = {};

	for (struct reader notes = reader_make(content, MAX(content_size, 0));
	     reader_get_remaining(&notes);) {
		uint64_t name_size = reader_read_u32(&notes), size = reader_read_u32(&notes);
		uint32_t type = reader_read_u32(&notes);
		struct reader name = reader_read_slice(&notes, roundup(name_size, 4));
		const void *bytes = reader_read_bytes(&notes, roundup(size, 4));

		if (bytes && type == NT_GNU_BUILD_ID && reader_skip_prefix(&name, ELF_NOTE_GNU)) {
			id.size = MIN(size, sizeof(id.bytes));
			memcpy(id.bytes, bytes, id.size);
		}
	}
	return id;
}

static bool is_running_build(const struct kernel_identity *identity)
{
	struct build_id running = read_running_build_id();

	return identity->build_id.size ? build_id_equal(&identity->build_id, &running) :
					 identity->has_own_release;
}

/* Takes ownership of `fd`. Returns false, and keeps no table, without the reference symbol. */
static bool try_table(struct kernel_symbols *kernel, int fd)
{
	kallsyms_load(&kernel->table, fd);

	uint64_t listed = kallsyms_find_address(&kernel->table, kernel->identity.reference_name);

	kernel->relocation = kernel->identity.reference_address - listed;
	/* Without privileges, every address reads as 0. Without a build id, the offset must match.
	 */
	if (listed && (kernel->identity.build_id.size || !kernel->relocation))
		return true;
	kallsyms_deinit(&kernel->table);
	return false;
}

static void load_symbols(struct kernel_symbols *kernel)
{
	const struct kernel_identity *identity = &kernel->identity;

	kernel->is_loaded = true;
	if (!identity->reference_address)
		return;
	for (size_t i = 0; identity->build_id.size && i < kernel->search->directory_count; i++) {
		scoped(memory) char *path = alloc_printf(
			"%s/" PERF_KERNEL_NAME "/%s/kallsyms", kernel->search->directories[i],
			debug_file_format_id(&identity->build_id).text);

		if (try_table(kernel, untrusted_open(AT_FDCWD, path)))
			return;
	}
	if (is_running_build(identity))
		try_table(kernel, open("/proc/kallsyms", O_RDONLY | O_CLOEXEC));
}

static void append_symbol(struct buffer *out, struct kallsyms_entry symbol, uint64_t address)
{
	buffer_append(out, symbol.name.at, reader_get_remaining(&symbol.name));
	buffer_printf(out, "+0x%" PRIx64, address - symbol.address);
}

static void format_range_address(struct kernel_symbols *kernel, const struct kernel_range *range,
				 uint64_t address)
{
	struct kallsyms_entry first, symbol;

	if (!range->is_module) {
		buffer_printf(&kernel->result, "%s+0x%" PRIx64, range->name,
			      address - range->start);
		return;
	}
	/* The table may be from another boot, so it must list the module at the recorded address.
	 */
	if (kallsyms_find_in_module(&kernel->table, range->name, range->start, &first) &&
	    first.address == range->start &&
	    kallsyms_find_in_module(&kernel->table, range->name, address, &symbol)) {
		append_symbol(&kernel->result, symbol, address);
		buffer_printf(&kernel->result, " %s", range->name);
	}
}

static void format_locked(struct kernel_symbols *kernel, uint64_t address)
{
	struct kallsyms_entry symbol;
	uint64_t size;

	if (!kernel->is_loaded)
		load_symbols(kernel);
	vector_for_each(range, &kernel->ranges) {
		if (address - range->start < range->size) {
			format_range_address(kernel, range, address);
			return;
		}
	}
	if (address - kernel->identity.start < kernel->identity.size &&
	    kallsyms_find_in_image(&kernel->table, address - kernel->relocation, &symbol, &size)) {
		append_symbol(&kernel->result, symbol, address - kernel->relocation);
		buffer_printf(&kernel->result, "/0x%" PRIx64, size);
	}
}

static const char *format_address(const struct kernel_namer *namer, uint64_t address)
{
	struct kernel_symbols *kernel = container_of(namer, struct kernel_symbols, namer);

	pthread_mutex_lock(&kernel->mutex);
	kernel->result.size = 0;
	format_locked(kernel, address);
	pthread_mutex_unlock(&kernel->mutex);
	return kernel->result.size ? buffer_get_string(&kernel->result) : nullptr;
}

void kernel_symbols_init(struct kernel_symbols *kernel, const struct debug_search *search)
{
	*kernel = (struct kernel_symbols){.namer.format_address = format_address,
					  .search = search,
					  .mutex = PTHREAD_MUTEX_INITIALIZER};
}

void kernel_symbols_deinit(struct kernel_symbols *kernel)
{
	vector_for_each(range, &kernel->ranges)
		free(range->name);
	vector_deinit(&kernel->ranges);
	kallsyms_deinit(&kernel->table);
	buffer_release(&kernel->result);
}

void kernel_symbols_set_identity(struct kernel_symbols *kernel,
				 const struct kernel_identity *identity)
{
	pthread_mutex_lock(&kernel->mutex);
	if (!kernel->identity.size)
		kernel->identity = *identity;
	pthread_mutex_unlock(&kernel->mutex);
}

void kernel_symbols_add_range(struct kernel_symbols *kernel, uint64_t start, uint64_t size,
			      const char *name, bool is_module)
{
	pthread_mutex_lock(&kernel->mutex);
	if (kernel->ranges.count < MAX_RANGES)
		vector_push(&kernel->ranges,
			    (struct kernel_range){start, size, alloc_string(name), is_module});
	pthread_mutex_unlock(&kernel->mutex);
}

void kernel_symbols_remove_range(struct kernel_symbols *kernel, uint64_t start)
{
	pthread_mutex_lock(&kernel->mutex);
	for (size_t i = kernel->ranges.count; i--;) {
		if (kernel->ranges.items[i].start != start)
			continue;
		free(kernel->ranges.items[i].name);
		kernel->ranges.items[i] = kernel->ranges.items[--kernel->ranges.count];
	}
	pthread_mutex_unlock(&kernel->mutex);
}

bool kernel_symbols_is_running_build(struct kernel_symbols *kernel)
{
	pthread_mutex_lock(&kernel->mutex);

	struct kernel_identity identity = kernel->identity;

	pthread_mutex_unlock(&kernel->mutex);
	return is_running_build(&identity);
}

bool kernel_symbols_are_missing(const struct kernel_symbols *kernel)
{
	return kernel->is_loaded && !kernel->table.size;
}
