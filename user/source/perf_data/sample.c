#include "source/perf_data/sample.h"

#include "pipeline/raw_sample.h"

/* Newer than some systems' linux/perf_event.h. */
constexpr uint64_t CONTEXT_USER_DEFERRED = (uint64_t)-640;
constexpr uint64_t BRANCH_HAS_COUNTERS = 1 << 19;
constexpr uint64_t REGISTER_ABI_HAS_VECTORS = 1 << 2;

constexpr size_t WORD_SIZE = sizeof(uint64_t);
constexpr size_t BRANCH_SIZE = 3 * WORD_SIZE;

/* In perf's numbering. */
enum { X86_CX = 2, X86_IP = 8, X86_FLAGS = 9, X86_R8 = 16, X86_R11 = 19, X86_REGISTER_COUNT = 24 };
/* In DWARF's numbering, which on arm64 is also perf's. */
enum { X86_DWARF_SP = 7, X86_DWARF_PC = 16, ARM64_SP = 31, ARM64_PC = 32 };

static uint64_t read_field(struct reader *body, uint64_t fields, uint64_t field)
{
	return fields & field ? reader_read_u64(body) : 0;
}

static struct reader read_array(struct reader *body, uint64_t count, size_t item_size)
{
	return reader_read_slice(body, MIN(count, UINT32_MAX) * item_size);
}

static const struct perf_event *find_event_at(const struct perf_header *header, struct reader body,
					      size_t word_index)
{
	reader_read_bytes(&body, word_index * WORD_SIZE);
	return perf_header_find_event(header, reader_read_u64(&body));
}

static void read_task_and_time(struct reader *body, uint64_t fields, struct perf_sample *out)
{
	uint64_t task = read_field(body, fields, PERF_SAMPLE_TID);

	out->pid = task;
	out->tid = task >> 32;
	out->time_ns = read_field(body, fields, PERF_SAMPLE_TIME);
}

static void read_counters(struct reader *body, uint64_t format, struct perf_sample *out)
{
	size_t times_size =
		WORD_SIZE * __builtin_popcountg(format & (PERF_FORMAT_TOTAL_TIME_ENABLED |
							  PERF_FORMAT_TOTAL_TIME_RUNNING));
	size_t size =
		WORD_SIZE * (1 + __builtin_popcountg(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST)));

	/* A single counter adds nothing to the sample's period. */
	if (!(format & PERF_FORMAT_GROUP)) {
		reader_read_bytes(body, size + times_size);
		return;
	}

	uint64_t count = reader_read_u64(body);

	reader_read_bytes(body, times_size);
	out->counters = read_array(body, count, size);
	out->counter_size = format & PERF_FORMAT_ID ? size : 0;
}

static void skip_branches(struct reader *body, uint64_t format)
{
	uint64_t count = reader_read_u64(body);

	read_field(body, format, PERF_SAMPLE_BRANCH_HW_INDEX);
	read_array(body, count, BRANCH_SIZE + (format & BRANCH_HAS_COUNTERS ? WORD_SIZE : 0));
}

static void read_registers(struct reader *body, uint64_t mask, struct perf_sample *out)
{
	out->register_abi = reader_read_u64(body);
	if (out->register_abi)
		out->registers = read_array(body, __builtin_popcountg(mask), WORD_SIZE);
	if (!(out->register_abi & REGISTER_ABI_HAS_VECTORS))
		return;

	uint64_t word_count = 0;

	/* The number and the size of the vector registers, then of the predicate registers. */
	for (int i = 0; i < 2; i++) {
		uint64_t count = reader_read_u64(body);

		word_count += count * reader_read_u64(body);
	}
	read_array(body, word_count, WORD_SIZE);
}

static void read_stack(struct reader *body, struct perf_sample *out)
{
	uint64_t capacity = reader_read_u64(body);
	struct reader bytes = reader_read_slice(body, capacity);

	out->stack = reader_read_slice(&bytes, capacity ? reader_read_u64(body) : 0);
	if (bytes.failed)
		reader_fail(body);
}

bool perf_sample_parse(const struct perf_header *header, const struct perf_record *record,
		       struct perf_sample *out)
{
	constexpr uint64_t BEFORE_ID =
		PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
	/* perf gives the id the same position in the samples of all events. */
	uint64_t fields = header->events.items->attributes.sample_type;
	struct reader body = record->body, none = reader_make(nullptr, 0);

	*out = (struct perf_sample){.event = header->events.items,
				    .mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK,
				    .counters = none,
				    .call_chain = none,
				    .registers = none,
				    .stack = none};
	if (fields & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID))
		out->event = find_event_at(header, body,
					   fields & PERF_SAMPLE_IDENTIFIER ?
						   0 :
						   __builtin_popcountg(fields & BEFORE_ID));
	if (!out->event)
		return true;

	const struct perf_event_attr *attributes = &out->event->attributes;

	fields = attributes->sample_type;
	read_field(&body, fields, PERF_SAMPLE_IDENTIFIER);
	out->ip = read_field(&body, fields, PERF_SAMPLE_IP);
	read_task_and_time(&body, fields, out);
	read_field(&body, fields, PERF_SAMPLE_ADDR);
	read_field(&body, fields, PERF_SAMPLE_ID);
	read_field(&body, fields, PERF_SAMPLE_STREAM_ID);
	out->cpu = fields & PERF_SAMPLE_CPU ? (uint32_t)reader_read_u64(&body) : UINT32_MAX;
	out->period = fields & PERF_SAMPLE_PERIOD ? reader_read_u64(&body) :
		      attributes->freq		  ? 1 :
						    attributes->sample_period;
	if (fields & PERF_SAMPLE_READ)
		read_counters(&body, attributes->read_format, out);
	if (fields & PERF_SAMPLE_CALLCHAIN)
		out->call_chain = read_array(&body, reader_read_u64(&body), WORD_SIZE);
	if (fields & PERF_SAMPLE_RAW)
		reader_read_bytes(&body, reader_read_u32(&body));
	if (fields & PERF_SAMPLE_BRANCH_STACK)
		skip_branches(&body, attributes->branch_sample_type);
	if (fields & PERF_SAMPLE_REGS_USER)
		read_registers(&body, attributes->sample_regs_user, out);
	if (fields & PERF_SAMPLE_STACK_USER)
		read_stack(&body, out);
	return !body.failed;
}

void perf_sample_parse_trailer(const struct perf_header *header, const struct perf_record *record,
			       struct perf_sample *out)
{
	constexpr uint64_t TRAILER = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
				     PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |
				     PERF_SAMPLE_IDENTIFIER;
	struct reader body = record->body;
	size_t word_count = reader_get_remaining(&body) / WORD_SIZE;
	const struct perf_event *first = header->events.items;

	*out = (struct perf_sample){.event = first};
	if (!first->attributes.sample_id_all || !word_count)
		return;
	if (first->attributes.sample_type & PERF_SAMPLE_IDENTIFIER)
		out->event = find_event_at(header, body, word_count - 1) ?: first;

	uint64_t fields = out->event->attributes.sample_type & TRAILER;

	reader_read_bytes(&body,
			  reader_get_remaining(&body) - __builtin_popcountg(fields) * WORD_SIZE);
	read_task_and_time(&body, fields, out);
}

/* Returns the entries of `chain` from the marker `context` up to the next marker. */
static struct reader find_context(struct reader chain, uint64_t context)
{
	while (reader_get_remaining(&chain) && reader_read_u64(&chain) != context)
		continue;

	struct reader part = {chain.at, chain.at};

	while (reader_get_remaining(&chain) && reader_read_u64(&chain) < PERF_CONTEXT_MAX)
		part.end = chain.at;
	return part;
}

uint64_t perf_sample_get_deferral_cookie(const struct perf_sample *sample)
{
	struct reader chain = sample->call_chain;

	reader_read_bytes(&chain, reader_get_remaining(&chain) - 2 * WORD_SIZE);
	return reader_read_u64(&chain) == CONTEXT_USER_DEFERRED ? reader_read_u64(&chain) : 0;
}

/* Returns false unless the sample has the registers that unwinding starts from. */
static bool convert_registers(const struct perf_sample *sample, enum perf_machine machine,
			      struct sample_record *record)
{
	static const uint8_t x86_numbers[] = {0, 3, 2, 1, 4, 5, 6, X86_DWARF_SP, X86_DWARF_PC};
	uint64_t mask = sample->event->attributes.sample_regs_user;
	struct reader stored = sample->registers;
	uint64_t values[64] = {};
	bool is_32_bit = sample->register_abi & PERF_SAMPLE_REGS_ABI_32;

	if (!reader_get_remaining(&stored) || machine == PERF_MACHINE_OTHER)
		return false;
	for (uint64_t rest = mask; rest; rest &= rest - 1)
		values[__builtin_ctzg(rest)] = reader_read_u64(&stored);
	if (machine == PERF_MACHINE_ARM64) {
		memcpy(record->registers, values, sizeof(record->registers));
		return !is_32_bit && (mask >> ARM64_SP & 3) == 3;
	}
	for (size_t i = 0; i < ARRAY_SIZE(x86_numbers); i++)
		record->registers[x86_numbers[i]] = values[i];
	for (size_t i = X86_R8; i < X86_REGISTER_COUNT; i++)
		record->registers[i - X86_R8 + 8] = values[i];
	if (is_32_bit)
		record->head.flags |= SAMPLE_32_BIT;
	/* The `syscall` instruction saves the pc and the flags in these two registers. */
	else if (sample->mode == PERF_RECORD_MISC_KERNEL && values[X86_CX] == values[X86_IP] &&
		 values[X86_R11] == values[X86_FLAGS])
		record->head.flags |= SAMPLE_IN_SYSTEM_CALL;
	return mask >> X86_IP & mask >> X86_DWARF_SP & 1;
}

static uint8_t *append_bytes(uint8_t *cursor, struct reader bytes)
{
	return mempcpy(cursor, bytes.at, reader_get_remaining(&bytes));
}

struct sample_record *perf_sample_add_call_chain(struct sample_record *record,
						 struct reader addresses, size_t *size)
{
	struct section_header section = {.type = SECTION_CALL_CHAIN,
					 .size = reader_get_remaining(&addresses)};

	if (!section.size)
		return record;
	record = alloc_resize(record, 1, *size + sizeof(section) + section.size);
	append_bytes(mempcpy((char *)record + *size, &section, sizeof(section)), addresses);
	record->sections_size = sizeof(section) + section.size;
	*size += record->sections_size;
	return record;
}

static void set_kernel_depth(const struct perf_sample *sample, struct reader *addresses,
			     struct sample_record *record)
{
	size_t limit = sample->event->attributes.sample_max_stack ?: PERF_MAX_STACK_DEPTH;
	size_t depth = reader_get_remaining(addresses) / WORD_SIZE;

	if (!depth && sample->mode == PERF_RECORD_MISC_KERNEL) {
		*addresses = reader_make(&sample->ip, WORD_SIZE);
		depth = limit = 1;
	}
	if (depth == limit)
		record->head.flags |= SAMPLE_KERNEL_STACK_TRUNCATED;
	record->kernel_depth = depth + (depth == limit);
}

struct sample_record *perf_sample_convert(const struct perf_sample *sample,
					  enum perf_machine machine, size_t *size)
{
	struct sample_record fixed = {
		.head = {.header = {RECORD_SAMPLE, MIN(sample->cpu, PERF_CPU_UNKNOWN), sample->pid,
				    sample->time_ns},
			 .weight = sample->period,
			 .tid = sample->tid,
			 .flags = sample->mode == PERF_RECORD_MISC_KERNEL ? SAMPLE_IN_KERNEL : 0},
		.type = sample->event->type_index,
	};
	struct reader kernel = find_context(sample->call_chain, PERF_CONTEXT_KERNEL);
	struct reader user = find_context(sample->call_chain, PERF_CONTEXT_USER);
	size_t stack_size = reader_get_remaining(&sample->stack) & ~(WORD_SIZE - 1);
	bool has_registers = convert_registers(sample, machine, &fixed);

	set_kernel_depth(sample, &kernel, &fixed);
	*size = sizeof(fixed) + fixed.kernel_depth * WORD_SIZE;
	if (has_registers && (stack_size || !reader_get_remaining(&user)) &&
	    !perf_sample_get_deferral_cookie(sample)) {
		fixed.window_count = 1;
		fixed.windows[0] = (struct window_record){
			fixed.registers[machine == PERF_MACHINE_X86 ? X86_DWARF_SP : ARM64_SP],
			stack_size, WINDOW_CAPPED};
		*size += WINDOW_BITMAP_SIZE(stack_size) + stack_size;
	}

	struct sample_record *record = alloc_resize(nullptr, 1, *size);
	uint8_t *cursor = append_bytes(mempcpy(record, &fixed, sizeof(fixed)), kernel);

	if (fixed.head.flags & SAMPLE_KERNEL_STACK_TRUNCATED)
		cursor = mempcpy(cursor, &(uint64_t){KERNEL_FRAMES_OMITTED}, WORD_SIZE);
	if (fixed.window_count) {
		memcpy(cursor + WINDOW_BITMAP_SIZE(stack_size), sample->stack.at, stack_size);
		return record;
	}
	if (!reader_get_remaining(&user) && sample->mode == PERF_RECORD_MISC_USER &&
	    !perf_sample_get_deferral_cookie(sample))
		user = reader_make(&sample->ip, WORD_SIZE);
	return perf_sample_add_call_chain(record, user, size);
}
