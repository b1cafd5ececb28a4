/*
 * Construction is a few linear passes over the symbols, none of which reads a name. The lookup
 * chooses among aliases.
 */
#include "symbol/symtab.h"

#include "base/address_index.h"
#include "base/log.h"
#include "base/reader.h"
#include "elf/elf_symbols.h"
#include "symbol/demangle.h"
#include "symbol/plt.h"

enum {
	MAX_DIGIT_BITS = 11,
	MAX_CANDIDATES = 64, /* aliases and enclosing symbols that one lookup considers */
	MAX_NAME_LENGTH = 8 << 10,
	MAX_SYNTHETIC_NAMES_SIZE = 64 << 20,
	MAX_COMMENT_SIZE = 4 << 10,
	MAX_STARTS_SIZE = 64 << 20,
};

enum name_source { NAMES_FULL, NAMES_DYNAMIC, NAMES_SYNTHETIC, NAME_SOURCE_COUNT };

/* In order of preference at one address. The code of an IFUNC symbol is only its resolver. */
enum entry_kind { ENTRY_FUNCTION, ENTRY_IFUNC, ENTRY_UNSIZED };

struct entry {
	uint32_t start; /* from the table's base */
	uint32_t size;
	uint32_t name : 30;
	uint32_t source : 2; /* enum name_source */
	uint32_t outer : 28; /* 1 + the index of the last earlier entry that covers start, or 0 */
	uint32_t kind : 2;   /* enum entry_kind */
	uint32_t is_local : 1;
	uint32_t is_weak : 1;
};

/* A vector of entries, with an index that is built after sorting. */
typedef struct {
	struct entry *items;
	size_t count;
	size_t capacity;
	struct address_index by_start;
} entry_list;

struct symtab {
	uint64_t base;
	uint64_t span; /* of the executable segments */
	bool has_folding_linker;
	entry_list functions;
	entry_list stubs;
	struct buffer names[NAME_SOURCE_COUNT];
};

static void set_code_range(struct symtab *table, const struct elf_file *elf)
{
	uint64_t end = 0;

	table->base = UINT64_MAX;
	vector_for_each(segment, &elf->segments)
		if (elf_segment_is_executable(segment)) {
			table->base = MIN(table->base, segment->p_vaddr);
			end = MAX(end, segment->p_vaddr + segment->p_memsz);
		}
	table->span = end > table->base ? MIN(end - table->base, UINT32_MAX) : 0;
}

static const char *get_entry_name(const struct symtab *table, const struct entry *entry)
{
	return table->names[entry->source].data + entry->name;
}

/* Names `entry` after `symbol`, with the version replaced by `suffix`. */
static bool set_synthetic_name(struct symtab *table, const char *symbol, const char *suffix,
			       struct entry *entry)
{
	struct buffer *names = &table->names[NAMES_SYNTHETIC];
	char name[MAX_NAME_LENGTH]; /* symbol may point into the buffer that grows */
	size_t length = 0;

	if (names->size > MAX_SYNTHETIC_NAMES_SIZE)
		return false;
	for (; length < sizeof(name) && symbol[length] && symbol[length] != '@'; length++)
		name[length] = symbol[length];
	if (!length)
		return false;
	entry->source = NAMES_SYNTHETIC;
	entry->name = names->size;
	buffer_append(names, name, length);
	buffer_append(names, suffix, strlen(suffix) + 1);
	return true;
}

/*
 * Returns the distance from an unsized `symbol` to the end of its section, or 0 if it is not code.
 */
static uint64_t get_max_symbol_size(const struct elf_file *elf, const Elf64_Sym *symbol,
				    const char *name)
{
	if (symbol->st_shndx >= elf->sections.count)
		return 0;

	const Elf64_Shdr *section = &elf->sections.items[symbol->st_shndx];
	uint64_t section_offset = symbol->st_value - section->sh_addr;

	/* "$x" and ".L1" are mapping symbols and local labels, not functions. */
	if (!(section->sh_flags & SHF_EXECINSTR) || section_offset >= section->sh_size ||
	    *name == '$' || *name == '.')
		return 0;
	return section->sh_size - section_offset;
}

/*
 * Unsized symbols are added only if `sections`, the file with their section headers, is not
 * nullptr.
 */
static void add_functions(struct symtab *table, const struct elf_symbols *symbols,
			  enum name_source source, const struct elf_file *sections)
{
	entry_list *list = &table->functions;
	size_t count = elf_symbols_get_count(symbols);

	vector_reserve(list, list->count + count);
	for (size_t i = 0; i < count; i++) {
		Elf64_Sym symbol = elf_symbols_get(symbols, i);
		const char *name = symbols->names.data + symbol.st_name;
		int type = ELF64_ST_TYPE(symbol.st_info);
		uint64_t start = symbol.st_value - table->base;
		uint64_t size = symbol.st_size;

		if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
		    start >= table->span || !symbol.st_name || symbol.st_shndx == SHN_UNDEF ||
		    symbol.st_shndx == SHN_ABS)
			continue;
		if (!size && sections)
			size = get_max_symbol_size(sections, &symbol, name);

		struct entry entry = {
			.start = start,
			.size = MIN(size, table->span - start),
			.name = symbol.st_name,
			.source = source,
			.kind = symbol.st_size ? ENTRY_FUNCTION : ENTRY_UNSIZED,
			.is_local = ELF64_ST_BIND(symbol.st_info) == STB_LOCAL,
			.is_weak = ELF64_ST_BIND(symbol.st_info) == STB_WEAK,
		};

		if (type == STT_GNU_IFUNC && symbol.st_size &&
		    set_synthetic_name(table, name, "@ifunc", &entry))
			entry.kind = ENTRY_IFUNC;
		if (size)
			list->items[list->count++] = entry;
	}
}

/*
 * The vDSO has only exported symbols, and in many x86-64 kernels each is a single jump to the
 * implementation. Adds an entry with the same name for each jump target.
 */
static void follow_jumps(struct symtab *table, const struct elf_file *vdso, struct buffer *scratch)
{
	enum { JUMP = 0xe9, JUMP_SIZE = 5, ENDBR_SIZE = 4 };

	for (size_t i = table->functions.count; i--;) {
		struct entry entry = table->functions.items[i];
		uint64_t end = entry.start + entry.size;

		if ((entry.size != JUMP_SIZE && entry.size != ENDBR_SIZE + JUMP_SIZE) ||
		    log_debug_error(elf_file_read_at_address(vdso, table->base + end - JUMP_SIZE,
							     JUMP_SIZE, scratch)))
			continue;

		struct reader code = reader_make(scratch->data, scratch->size);
		bool is_jump = reader_read_u8(&code) == JUMP;
		uint64_t target = end + (int32_t)reader_read_u32(&code);

		entry.start = target;
		entry.size = table->span - target;
		entry.kind = ENTRY_UNSIZED;
		if (is_jump && target < table->span)
			vector_push(&table->functions, entry);
	}
}

/* A radix sort. Reuses `scratch`, whose pages are already resident. */
static void sort_by_start(entry_list *list, uint64_t span, struct buffer *scratch)
{
	unsigned bits = 64 - __builtin_clzll(span | 1);
	unsigned passes = howmany(bits, MAX_DIGIT_BITS);
	unsigned digit_bits = howmany(bits, passes);
	uint32_t mask = (1U << digit_bits) - 1;

	scratch->size = 0;

	struct entry *input = list->items;
	struct entry *output = buffer_reserve(scratch, list->count * sizeof(*output));

	for (unsigned shift = 0; shift < bits; shift += digit_bits) {
		uint32_t bucket_offsets[(1 << MAX_DIGIT_BITS) + 1] = {0};
		struct entry *sorted = output;

		for (size_t i = 0; i < list->count; i++)
			bucket_offsets[((input[i].start >> shift) & mask) + 1]++;
		for (uint32_t digit = 0; digit < mask; digit++)
			bucket_offsets[digit + 1] += bucket_offsets[digit];
		for (size_t i = 0; i < list->count; i++)
			output[bucket_offsets[(input[i].start >> shift) & mask]++] = input[i];
		output = input;
		input = sorted;
	}
	if (input != list->items)
		memcpy(list->items, input, list->count * sizeof(*input));
}

static bool contains_offset(const struct entry *entry, uint32_t offset)
{
	return offset - entry->start < entry->size;
}

/* Ends each unsized entry at the next one, and drops it if it is a label in a sized function. */
static void link_entries(entry_list *list)
{
	struct entry *items = list->items;
	uint32_t sized_end = 0;
	size_t kept_count = 0;

	for (size_t first = 0, next = 0; first < list->count; first = next) {
		uint32_t start = items[first].start;

		for (; next < list->count && items[next].start == start; next++)
			if (items[next].kind != ENTRY_UNSIZED)
				sized_end = MAX(sized_end, start + items[next].size);
		for (size_t i = first; i < next; i++) {
			struct entry entry = items[i];
			uint32_t outer = kept_count;

			if (entry.kind == ENTRY_UNSIZED && start < sized_end)
				continue;
			if (entry.kind == ENTRY_UNSIZED && next < list->count)
				entry.size = MIN(entry.size, items[next].start - start);
			while (outer && !contains_offset(&items[outer - 1], start))
				outer = items[outer - 1].outer;
			entry.outer = outer;
			items[kept_count++] = entry;
		}
	}
	list->count = list->capacity = kept_count;
	list->items = alloc_resize(items, kept_count, sizeof(*items));
}

static void index_entries(entry_list *list, uint64_t span, struct buffer *scratch)
{
	if (list->count)
		sort_by_start(list, span, scratch);
	link_entries(list);
	address_index_init(&list->by_start, list->items, list->count, sizeof(*list->items));
}

/* Lower is better: "read" before "__read" before "__GI___libc_read", "free" before "cfree@...". */
static uint64_t get_alias_rank(const struct symtab *table, const struct entry *entry,
			       enum entry_kind preferred_kind)
{
	const char *name = get_entry_name(table, entry);
	size_t length = strnlen(name, MAX_NAME_LENGTH);
	const char *version = memchr(name, '@', length);
	bool is_obsolete = version && version[1] != '@' && entry->source != NAMES_SYNTHETIC;
	uint64_t underscores = name[0] != '_' ? 0 : name[1] != '_' ? 1 : 2;

	return (uint64_t)(entry->kind != preferred_kind) << 40 | (uint64_t)entry->is_local << 39 |
	       underscores << 33 | (uint64_t)is_obsolete << 32 |
	       (version ? (size_t)(version - name) : length);
}

static bool is_better_alias(const struct symtab *table, const struct entry *entry,
			    const struct entry *best, enum entry_kind preferred_kind)
{
	uint64_t rank = get_alias_rank(table, entry, preferred_kind);
	uint64_t best_rank = get_alias_rank(table, best, preferred_kind);

	if (rank != best_rank)
		return rank < best_rank;
	return strncmp(get_entry_name(table, entry), get_entry_name(table, best), MAX_NAME_LENGTH) <
	       0;
}

/* Returns the innermost entry that contains `address`, with the best-ranked alias, or nullptr. */
static const struct entry *find_entry(const struct symtab *table, const entry_list *list,
				      uint64_t address, enum entry_kind preferred_kind)
{
	uint64_t offset = address - table->base;
	const struct entry *best = nullptr;
	size_t end_index = address_index_count_up_to(&list->by_start, offset);

	if (offset >= table->span)
		return nullptr;
	for (int candidate_count = 0; end_index && candidate_count < MAX_CANDIDATES;
	     candidate_count++) {
		const struct entry *entry = &list->items[end_index - 1];

		if (best && entry->start != best->start)
			break;
		if (contains_offset(entry, offset) &&
		    (!best || is_better_alias(table, entry, best, preferred_kind)))
			best = entry;
		end_index = entry->outer;
	}
	return best;
}

static const char *get_stub_target(const struct symtab *table, const struct elf_symbols *dynamic,
				   const struct plt_stub *stub)
{
	if (stub->symbol && stub->symbol < elf_symbols_get_count(dynamic))
		return dynamic->names.data + elf_symbols_get(dynamic, stub->symbol).st_name;

	const struct entry *ifunc =
		find_entry(table, &table->functions, stub->resolver, ENTRY_IFUNC);

	return ifunc && ifunc->kind == ENTRY_IFUNC && table->base + ifunc->start == stub->resolver ?
		       get_entry_name(table, ifunc) :
		       "";
}

static void add_stubs(struct symtab *table, const struct elf_file *elf,
		      const struct elf_symbols *dynamic)
{
	scoped(vector) plt_stubs stubs = {0};

	log_debug_error(plt_read(elf, &stubs));
	vector_for_each(stub, &stubs) {
		uint64_t start = stub->start - table->base;
		struct entry entry = {.start = start, .size = MIN(stub->size, table->span - start)};

		if (start < table->span &&
		    set_synthetic_name(table, get_stub_target(table, dynamic, stub), "@plt",
				       &entry))
			vector_push(&table->stubs, entry);
	}
}

/* Without local symbols, the end of an unsized symbol cannot be determined. */
static bool has_local_symbols(const struct elf_symbols *symbols)
{
	for (size_t i = 0; i < elf_symbols_get_count(symbols); i++) {
		Elf64_Sym symbol = elf_symbols_get(symbols, i);

		if (symbol.st_name && (symbol.st_info == ELF64_ST_INFO(STB_LOCAL, STT_FUNC) ||
				       symbol.st_info == ELF64_ST_INFO(STB_LOCAL, STT_NOTYPE)))
			return true;
	}
	return false;
}

/* A stripped function may follow an unsized symbol; .eh_frame_hdr still lists its start. */
static void clamp_unsized_entries(struct symtab *table, const struct elf_file *elf,
				  struct buffer *scratch)
{
	enum { SORTED_OFFSETS = 0x3b031b01 }; /* the version and the three usual encodings */
	const Elf64_Phdr *header = elf_file_find_segment(elf, PT_GNU_EH_FRAME);

	if (!header ||
	    log_debug_error(elf_file_read(elf, header->p_offset,
					  MIN(header->p_filesz, MAX_STARTS_SIZE), scratch)))
		return;

	struct reader starts = reader_make(scratch->data, scratch->size);
	uint64_t next = 0;

	if (reader_read_u32(&starts) != SORTED_OFFSETS)
		return;
	reader_read_u64(&starts); /* eh_frame_ptr and fde_count */
	vector_for_each(entry, &table->functions) {
		uint64_t start = table->base + entry->start;

		if (entry->kind != ENTRY_UNSIZED)
			continue;
		while (next <= start && reader_get_remaining(&starts))
			next = header->p_vaddr + (int32_t)reader_read_u64(&starts);
		if (next > start)
			entry->size = MIN(entry->size, next - start);
	}
}

static void move_names(struct symtab *table, enum name_source source, struct elf_symbols *symbols)
{
	table->names[source] = symbols->names;
	symbols->names = (struct buffer){0};
}

/* GNU ld has no identical code folding. gold, lld and mold do, and each marks its output. */
static bool detect_folding_linker(const struct elf_file *elf)
{
	const Elf64_Shdr *section = elf_file_find_section(elf, ".comment");
	scoped(buffer) struct buffer comment = {};

	if (elf_file_find_section(elf, ".note.gnu.gold-version"))
		return true;
	if (!section ||
	    log_debug_error(elf_file_read(elf, section->sh_offset,
					  MIN(section->sh_size, MAX_COMMENT_SIZE), &comment)))
		return false;
	return memmem(buffer_get_string(&comment), comment.size, "LLD ", strlen("LLD ")) ||
	       memmem(comment.data, comment.size, "mold ", strlen("mold "));
}

struct error *symtab_create(const struct elf_file *elf, const struct elf_file *debug,
			    struct symtab **out)
{
	scoped(symtab) struct symtab *table = NEW(struct symtab);
	scoped(elf_symbols) struct elf_symbols full = {0};
	scoped(elf_symbols) struct elf_symbols dynamic = {0};
	const struct elf_file *owner = debug;
	bool is_vdso = elf->fd < 0 && elf->machine == EM_X86_64;

	set_code_range(table, elf);
	/* A corrupt table does not prevent the use of the others. */
	if (debug)
		log_debug_error(elf_symbols_read_full(debug, &full));
	if (!full.entries.size) {
		owner = elf;
		log_debug_error(elf_symbols_read_full(elf, &full));
	}

	table->has_folding_linker = detect_folding_linker(owner);

	bool is_complete = has_local_symbols(&full);

	if (!full.entries.size)
		log_debug_error(elf_symbols_read_mini(elf, &full));

	struct error *err = elf_symbols_read_dynamic(elf, &dynamic);

	if (err && !full.entries.size)
		return err;
	log_debug_error(err);
	add_functions(table, &full, NAMES_FULL, is_complete ? owner : nullptr);
	move_names(table, NAMES_FULL, &full);

	/* Stubs are named after the functions are indexed, when `table` may own these names. */
	const struct elf_symbols imports = dynamic;

	if (!is_complete) {
		add_functions(table, &dynamic, NAMES_DYNAMIC, nullptr);
		move_names(table, NAMES_DYNAMIC, &dynamic);
	}
	if (is_vdso)
		follow_jumps(table, elf, &full.entries);
	index_entries(&table->functions, table->span, &full.entries);
	if (is_complete || is_vdso)
		clamp_unsized_entries(table, elf, &full.entries);
	add_stubs(table, elf, &imports);
	index_entries(&table->stubs, table->span, &full.entries);
	*out = TAKE(table);
	return nullptr;
}

void symtab_destroy(struct symtab *table)
{
	if (!table)
		return;
	for (int source = 0; source < NAME_SOURCE_COUNT; source++)
		buffer_release(&table->names[source]);
	free(table->functions.items);
	free(table->stubs.items);
	address_index_deinit(&table->functions.by_start);
	address_index_deinit(&table->stubs.by_start);
	free(table);
}

bool symtab_find(const struct symtab *table, uint64_t address, struct symbol *out)
{
	const struct entry *entry = find_entry(table, &table->stubs, address, ENTRY_FUNCTION);

	if (!entry)
		entry = find_entry(table, &table->functions, address, ENTRY_FUNCTION);
	if (!entry || !*get_entry_name(table, entry))
		return false;
	*out = (struct symbol){get_entry_name(table, entry), table->base + entry->start,
			       entry->size};
	return true;
}

/*
 * ELF does not distinguish a folded function from an alias. An alias in C is usually weak, reserved
 * or versioned. Without a linker that folds, only the compiler does, and only local functions.
 */
static bool is_definition(const struct symtab *table, const struct entry *entry)
{
	const char *name = get_entry_name(table, entry);
	const char *version = memchr(name, '@', strnlen(name, MAX_NAME_LENGTH));

	if (entry->kind != ENTRY_FUNCTION || !*name || (version && version[1] != '@'))
		return false;
	if (is_mangled_name(name))
		return true;
	if (entry->is_weak || strncmp(name, "__", 2) == 0)
		return false;
	return table->has_folding_linker || (entry->is_local && name[0] != '_');
}

size_t symtab_list_definitions(const struct symtab *table, const struct symbol *symbol,
			       const char **names, size_t capacity)
{
	const entry_list *list = &table->functions;
	uint64_t offset = symbol->start - table->base;
	size_t end = address_index_count_up_to(&list->by_start, offset);
	size_t count = 0;

	for (size_t i = end; i && end - i < MAX_CANDIDATES && count < capacity; i--) {
		const struct entry *entry = &list->items[i - 1];

		if (entry->start != offset)
			break;
		/* glibc's ldexp is a weak alias, and has local aliases too. */
		if (entry->is_weak && !table->has_folding_linker &&
		    !is_mangled_name(get_entry_name(table, entry)))
			return 0;
		if (entry->size == symbol->size && is_definition(table, entry))
			names[count++] = get_entry_name(table, entry);
	}
	return count;
}
