#include "pipeline/lock_identity.h"

#include <inttypes.h>

#include "pipeline/native_code.h"
#include "pipeline/wait_kind.h"
#include "symbol/demangle.h"

/* The size of a pthread_rwlock_t, the largest of the C library's locks. */
constexpr uint64_t MAX_LOCK_SIZE = 56;

/* Only code mappings are tracked. A file's variables follow its code. */
static struct mapping find_preceding_code(const struct address_space *space, uint64_t address)
{
	struct mapping last = {};
	struct mapping next;

	for (uint64_t distance = 1 << 20; !last.end && distance <= 1ULL << 32; distance *= 16)
		for (uint64_t start = address - MIN(address, distance);
		     start < address && address_space_find_next(space, start, address, &next);
		     start = next.end)
			last = next;
	/* That search clips the mapping. */
	if (last.end)
		address_space_find(space, last.start, &last);
	return last;
}

struct lock_identity lock_identity_find(const struct pending_sample *sample)
{
	struct lock_identity lock = {.address = wait_get_futex_address(sample->record)};

	if (!lock.address)
		return lock;

	struct mapping mapping = find_preceding_code(sample->space, lock.address);
	const struct native_code *code =
		mapping.binary ? binary_resolve(mapping.binary)->native_code : nullptr;
	struct symbol symbol;

	if (!code || code->is_loading)
		return lock;

	uint64_t elf_address = lock.address - native_code_get_bias(code, &mapping);

	if (data_symbols_find(&code->file.variables, elf_address, &symbol)) {
		lock.symbol = symbol.name;
		lock.offset = symbol.size > MAX_LOCK_SIZE ? elf_address - symbol.start : 0;
	}
	return lock;
}

void lock_identity_format(const struct lock_identity *lock, struct buffer *out)
{
	out->size = 0;
	if (!lock->symbol) {
		buffer_printf(out, "0x%" PRIx64, lock->address);
		return;
	}
	demangle_symbol(lock->symbol, out);
	if (lock->offset)
		buffer_printf(out, "+0x%" PRIx64, lock->offset);
}
