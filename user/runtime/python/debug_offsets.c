/*
 * The table has a group of words for each structure: its size, and then offsets. Each release
 * inserts words and groups, and the table does not describe itself. So a group is found by the
 * relations between its values, and not by its position.
 */
#include "runtime/python/debug_offsets.h"

#include <sys/param.h>

#include "abi/python_layout.h"

constexpr size_t WORD_COUNT = PYTHON_MAX_DEBUG_OFFSETS_SIZE / sizeof(uint64_t);
constexpr size_t MAX_GROUP_WORDS = 16;

/* The indexes of words, in the table's header and in each group. */
enum {
	COOKIE,
	VERSION,
	IS_FREE_THREADED,
	RUNTIME_INTERPRETERS = 5,
	INTERPRETER_NEXT = 8,
	INTERPRETER_THREADS
};
enum { THREAD_PREVIOUS = 1, THREAD_NEXT, THREAD_INTERPRETER, THREAD_FRAME };
enum {
	FRAME_SIZE,
	FRAME_PREVIOUS,
	FRAME_CODE,
	FRAME_POSITION,
	FRAME_LOCALS,
	FRAME_OWNER,
	FRAME_STACK_POINTER,
	FRAME_BYTECODE_INDEX
};
enum {
	CODE_SIZE,
	CODE_FILE,
	CODE_NAME,
	CODE_QUALIFIED_NAME,
	CODE_LINES,
	CODE_FIRST_LINE,
	CODE_ARGUMENT_COUNT,
	CODE_LOCAL_NAMES,
	CODE_LOCAL_KINDS,
	CODE_BYTECODE,
	CODE_BYTECODE_COPIES
};
enum { TEXT_SIZE, TEXT_STATE, TEXT_LENGTH, TEXT_ASCII_START };
enum { GENERATOR_SIZE, GENERATOR_NAME, GENERATOR_FRAME, GENERATOR_STATE };

struct table {
	uint64_t words[WORD_COUNT + MAX_GROUP_WORDS];
	size_t next_index;
	uint64_t prefix;
	uint64_t frame_size;
	bool is_invalid; /* a group is missing, or an offset is out of range */
};

static bool is_thread_group(const struct table *table, const uint64_t *group)
{
	return !group[THREAD_PREVIOUS] && group[THREAD_NEXT] == PYTHON_THREAD_NEXT &&
	       group[THREAD_INTERPRETER] == 16;
}

static bool is_frame_group(const struct table *table, const uint64_t *group)
{
	return group[FRAME_SIZE] == group[FRAME_LOCALS] + 8 && group[FRAME_POSITION] &&
	       (group[FRAME_PREVIOUS] | group[FRAME_CODE] | group[FRAME_POSITION]) % 8 == 0 &&
	       MAX(group[FRAME_PREVIOUS], group[FRAME_CODE]) < group[FRAME_POSITION] &&
	       group[FRAME_POSITION] < group[FRAME_OWNER] &&
	       group[FRAME_OWNER] < group[FRAME_LOCALS];
}

static bool is_code_group(const struct table *table, const uint64_t *group)
{
	return group[CODE_SIZE] == group[CODE_BYTECODE] + 8 &&
	       group[CODE_NAME] == group[CODE_FILE] + 8 &&
	       group[CODE_QUALIFIED_NAME] == group[CODE_NAME] + 8 &&
	       group[CODE_LOCAL_KINDS] == group[CODE_LOCAL_NAMES] + 8;
}

static bool is_text_group(const struct table *table, const uint64_t *group)
{
	return group[TEXT_STATE] == table->prefix + offsetof(struct python_object, state) &&
	       group[TEXT_LENGTH] == table->prefix + offsetof(struct python_object, length) &&
	       group[TEXT_ASCII_START] == table->prefix + sizeof(struct python_object);
}

static bool is_generator_group(const struct table *table, const uint64_t *group)
{
	return group[GENERATOR_SIZE] == group[GENERATOR_FRAME] + table->frame_size &&
	       group[GENERATOR_NAME] < group[GENERATOR_STATE] &&
	       group[GENERATOR_STATE] < group[GENERATOR_FRAME];
}

/* Returns the first match after the previous one. Without one, returns zeros. */
static const uint64_t *find_group(struct table *table,
				  bool (*is_match)(const struct table *, const uint64_t *))
{
	while (table->next_index < WORD_COUNT) {
		const uint64_t *group = &table->words[table->next_index++];

		if (is_match(table, group))
			return group;
	}
	table->is_invalid = true;
	return &table->words[WORD_COUNT];
}

static uint64_t check_offset(struct table *table, uint64_t offset, uint64_t max_offset)
{
	table->is_invalid |= offset > max_offset;
	return offset;
}

static void parse_thread_group(struct table *table, struct python_layout *out)
{
	const uint64_t *group = find_group(table, is_thread_group);
	size_t index = THREAD_FRAME + 1;

	/* The current frame and the fields adjacent to it precede thread_id and native_thread_id.
	 */
	while (index < MAX_GROUP_WORDS - 2 && group[index] == group[index - 1] + 8)
		index++;
	table->is_invalid |= !group[THREAD_FRAME] || group[index + 1] != group[index] + 8;
	out->thread_frame = check_offset(table, group[THREAD_FRAME], UINT8_MAX);
	out->thread_id = check_offset(table, group[index], UINT8_MAX);
}

static void parse_frame_group(struct table *table, struct python_settings *settings)
{
	const uint64_t *group = find_group(table, is_frame_group);
	struct python_layout *out = &settings->layout;

	table->frame_size = group[FRAME_SIZE];
	out->frame_locals = check_offset(table, group[FRAME_LOCALS], PYTHON_FRAME_HEAD_SIZE);
	out->frame_previous = group[FRAME_PREVIOUS];
	out->frame_code = group[FRAME_CODE];
	out->frame_position = group[FRAME_POSITION];
	out->frame_owner = group[FRAME_OWNER];
	if (out->minor < 14)
		return;
	out->frame_bytecode_index =
		check_offset(table, group[FRAME_BYTECODE_INDEX], out->frame_locals);
	settings->coroutines.frame_stack_pointer =
		check_offset(table, group[FRAME_STACK_POINTER], out->frame_locals);
}

static void parse_code_group(struct table *table, struct python_layout *out)
{
	constexpr uint64_t MAX_OFFSET = PYTHON_CODE_HEAD_SIZE - sizeof(uint64_t);
	const uint64_t *group = find_group(table, is_code_group);
	uint64_t prefix = table->prefix;

	out->code_file = check_offset(table, group[CODE_FILE] - prefix, MAX_OFFSET);
	out->code_name = check_offset(table, group[CODE_QUALIFIED_NAME] - prefix, MAX_OFFSET);
	out->code_lines = check_offset(table, group[CODE_LINES] - prefix, MAX_OFFSET);
	out->code_first_line = check_offset(table, group[CODE_FIRST_LINE] - prefix, MAX_OFFSET);
	out->code_bytecode = check_offset(table, group[CODE_BYTECODE] - prefix, UINT8_MAX);
	/* The table omits these two fields. Each is the 32 bits before a field that it has. */
	out->code_flags = check_offset(table, group[CODE_ARGUMENT_COUNT] - prefix - 4, MAX_OFFSET);
	out->code_version = check_offset(table, group[CODE_LOCAL_NAMES] - prefix - 4, MAX_OFFSET);
	if (out->frame_bytecode_index)
		out->code_bytecode_copies =
			check_offset(table, group[CODE_BYTECODE_COPIES] - prefix, UINT8_MAX);
	table->is_invalid |= (out->code_file | out->code_lines) % 8 || !out->code_version ||
			     (out->code_first_line | out->code_flags | out->code_version) % 4;
}

bool python_parse_debug_offsets(struct reader bytes, struct python_settings *out)
{
	const struct python_layout *newest = python_get_layout(NEWEST_PYTHON);
	struct table table = {.next_index = INTERPRETER_THREADS};
	struct python_layout *layout = &out->layout;

	for (size_t i = 0; i < WORD_COUNT; i++)
		table.words[i] = reader_read_u64(&bytes);
	if (memcmp(&table.words[COOKIE], "xdebugpy", sizeof(uint64_t)) != 0)
		return false;
	table.prefix = table.words[IS_FREE_THREADED] ? FREE_THREADED_PREFIX : 0;
	out->interpreter_list = table.words[RUNTIME_INTERPRETERS];
	*layout = (struct python_layout){
		.minor = table.words[VERSION] >> 16,
		.object_prefix = table.prefix,
		.interpreter_next = check_offset(&table, table.words[INTERPRETER_NEXT], UINT16_MAX),
		.interpreter_threads =
			check_offset(&table, table.words[INTERPRETER_THREADS], UINT16_MAX),
		.entry_owner = newest->entry_owner,
		.ascii_start = newest->ascii_start,
		.unicode_start = newest->unicode_start,
	};
	parse_thread_group(&table, layout);
	parse_frame_group(&table, out);
	parse_code_group(&table, layout);
	find_group(&table, is_text_group); /* validates struct python_object */
	if (layout->minor < 14)
		return !table.is_invalid;

	const uint64_t *generator = find_group(&table, is_generator_group);

	/* A free-threaded build widens the two bits before a str's width to a byte. */
	layout->text_state_shift = table.prefix ? 6 : 0;
	out->coroutines.frame = check_offset(&table, generator[GENERATOR_FRAME], UINT8_MAX);
	out->coroutines.state = generator[GENERATOR_STATE];
	out->coroutines.awaiting_state =
		layout->minor == 14 ? UINT8_MAX : 2; /* FRAME_SUSPENDED_YIELD_FROM */
	return !table.is_invalid;
}

bool python_parse_asyncio_offsets(struct reader table, struct python_task_layout *out)
{
	enum {
		TASK_SIZE,
		AWAITER = 2,
		IS_TASK,
		HAS_MANY_AWAITERS,
		COROUTINE,
		LIST_NODE,
		RUNNING_TASK = 11,
		TASK_LIST,
		COUNT
	};
	uint64_t words[COUNT];

	for (size_t i = 0; i < COUNT; i++)
		words[i] = reader_read_u64(&table);
	for (size_t i = AWAITER; i <= LIST_NODE; i++)
		if (words[i] >= words[TASK_SIZE])
			return false;
	*out = (struct python_task_layout){.thread_running_task = words[RUNNING_TASK],
					   .thread_task_list = words[TASK_LIST],
					   .coroutine = words[COROUTINE],
					   .list_node = words[LIST_NODE],
					   .awaiter = words[AWAITER],
					   .is_task = words[IS_TASK],
					   .has_many_awaiters = words[HAS_MANY_AWAITERS]};
	/* A table of another size has another layout. */
	return !table.failed && !reader_get_remaining(&table) &&
	       (words[TASK_SIZE] | words[RUNNING_TASK] | words[TASK_LIST]) <= UINT16_MAX;
}
