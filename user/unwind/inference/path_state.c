#include "unwind/inference/path_state.h"

static const struct value unknown = {.base = BASE_UNKNOWN};

static bool value_equal(struct value left, struct value right)
{
	return memcmp(&left, &right, sizeof(left)) == 0;
}

static struct value add_offset(struct value value, int32_t offset)
{
	enum { MAX_OFFSET = 1 << 28 }; /* so that the difference of two fits */
	int64_t sum = (int64_t)value.offsets[value.loads] + offset;

	if (value.base == BASE_UNKNOWN || sum < -MAX_OFFSET || sum > MAX_OFFSET)
		return unknown;
	value.offsets[value.loads] = (int32_t)sum;
	return value;
}

bool value_get_difference(struct value left, struct value right, int32_t *out)
{
	*out = left.offsets[left.loads] - right.offsets[right.loads];
	left.offsets[left.loads] = right.offsets[right.loads] = 0;
	return left.base != BASE_UNKNOWN && value_equal(left, right);
}

/* Returns the address that `value` was loaded from, if it is unmodified since the load. */
static struct value get_load_address(struct value value)
{
	if (!value.loads || value.offsets[value.loads])
		return unknown;
	value.loads--;
	return value;
}

void path_state_init(struct path_state *state)
{
	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		state->registers[number] = value_make_initial(number);
	state->slot_count = 0;
}

static struct value load_value(const struct path_state *state, struct value address)
{
	for (size_t i = 0; i < state->slot_count; i++)
		if (value_equal(state->slots[i].address, address))
			return state->slots[i].content;
	if (address.base >= REGISTER_COUNT || address.loads == MAX_LOADS)
		return unknown;
	address.loads++;
	return address;
}

static uint64_t get_callee_saved(const struct arch *arch)
{
	return arch->preserved | REGISTER_BIT(arch->fp);
}

static void store_register(struct path_state *state, const struct arch *arch, struct value address,
			   unsigned number)
{
	uint64_t tracked = get_callee_saved(arch) | REGISTER_BIT(arch->sp) |
			   REGISTER_BIT(arch->return_register);
	struct value content = number == NO_REGISTER ? unknown : state->registers[number];
	bool is_tracked = ((tracked & REGISTER_BIT(content.base)) && !content.loads) ||
			  number == arch->return_register;

	for (size_t i = 0; i < state->slot_count; i++) {
		if (value_equal(state->slots[i].address, address)) {
			state->slots[i].content = content;
			return;
		}
	}
	if (address.base != BASE_UNKNOWN && (is_tracked || content.base != BASE_UNKNOWN) &&
	    state->slot_count < (is_tracked ? MAX_SLOTS : MAX_SLOTS / 4))
		state->slots[state->slot_count++] = (struct slot){address, content};
}

/* Gives sp a new base, and invalidates all values relative to the previous BASE_MOVED_SP. */
static void rebase_sp(struct path_state *state, const struct arch *arch)
{
	size_t kept = 0;

	for (size_t i = 0; i < state->slot_count; i++)
		if (state->slots[i].address.base != BASE_MOVED_SP &&
		    state->slots[i].content.base != BASE_MOVED_SP)
			state->slots[kept++] = state->slots[i];
	state->slot_count = kept;
	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		if (state->registers[number].base == BASE_MOVED_SP)
			state->registers[number] = unknown;
	state->registers[arch->sp] = value_make_initial(BASE_MOVED_SP);
}

void path_state_invalidate(struct path_state *state, const struct arch *arch, uint64_t registers)
{
	while (registers)
		state->registers[pop_lowest_register(&registers)] = unknown;
	if (state->registers[arch->sp].base == BASE_UNKNOWN)
		rebase_sp(state, arch);
}

void path_state_run(struct path_state *state, const struct arch *arch,
		    const struct instruction *instruction)
{
	uint64_t clobbered = instruction->clobbered;

	for (int i = 0; i < instruction->effect_count; i++) {
		const struct effect *effect = &instruction->effects[i];
		struct value sum = add_offset(state->registers[effect->base], effect->offset);

		if (effect->kind == EFFECT_SET)
			state->registers[effect->number] = sum;
		else if (effect->kind == EFFECT_LOAD)
			state->registers[effect->number] = load_value(state, sum);
		else
			store_register(state, arch, sum, effect->number);
	}
	if (flow_is_call(instruction->flow))
		clobbered = (REGISTER_BIT(arch->pc) - 1) & ~get_callee_saved(arch) &
			    ~REGISTER_BIT(arch->sp);
	path_state_invalidate(state, arch, clobbered);
}

bool path_state_has_frame(const struct path_state *state, const struct arch *arch)
{
	return value_equal(load_value(state, state->registers[arch->fp]),
			   value_make_initial(arch->fp));
}

bool path_state_has_left_frame(const struct path_state *state, const struct arch *arch)
{
	return value_equal(get_load_address(state->registers[arch->fp]),
			   value_make_initial(arch->fp));
}

/* Sets the rule that restores the caller's register `number` to `value`. */
static void set_register_rule(struct row *row, unsigned number, struct value value,
			      struct value cfa)
{
	struct value source = get_load_address(value);
	int32_t offset;

	if (value_equal(value, value_make_initial(number)))
		return;
	if (value_get_difference(source, cfa, &offset)) {
		row_set_rule(row, number, REGISTER_AT_OFFSET, offset);
	} else if (source.base < REGISTER_COUNT && !source.loads) {
		row_set_rule(row, number, REGISTER_AT_BASE, source.offsets[0]);
		row->rules[number].base = source.base;
	} else if (value.base < REGISTER_COUNT &&
		   value_equal(value, value_make_initial(value.base))) {
		row_set_rule(row, number, REGISTER_IN_REGISTER, value.base);
	} else {
		row_set_rule(row, number, REGISTER_UNDEFINED, 0);
	}
}

/* Whether a return address was loaded from `source` outside the stack, as in setcontext(). */
static bool is_from_saved_context(const struct arch *arch, struct value source, struct value sp)
{
	int32_t distance;

	return source.base < REGISTER_COUNT && source.base != arch->sp && source.base != arch->fp &&
	       sp.base < REGISTER_COUNT && !value_get_difference(source, sp, &distance);
}

bool path_state_get_start_row(const struct path_state *state, const struct arch *arch,
			      struct row *out)
{
	struct value sp = state->registers[arch->sp];
	struct value cfa = add_offset(sp, arch_get_call_push_size(arch));
	struct value return_address = state->registers[arch->return_register];

	if (!arch_has_link_register(arch)) {
		return_address = load_value(state, sp);
		if (is_from_saved_context(arch, get_load_address(return_address), sp))
			return false;
		/* Code that adds or drops arguments moves the return address. */
		if (get_load_address(return_address).base != BASE_UNKNOWN)
			cfa = add_offset(get_load_address(return_address), arch->word_size);
	}
	/* A stack pointer that is loaded from outside the frame is a longjmp, not a return. */
	if (cfa.base >= REGISTER_COUNT ||
	    cfa.loads > (cfa.base == arch->sp || cfa.base == arch->fp))
		return false;
	row_init(out, cfa.base, cfa.offsets[0], arch->return_register);
	out->is_inferred = true;
	out->is_cfa_saved = cfa.loads;
	out->cfa_addend = cfa.offsets[1];
	set_register_rule(out, arch->return_register, return_address, cfa);
	for (uint64_t left = get_callee_saved(arch); left;) {
		unsigned number = pop_lowest_register(&left);

		set_register_rule(out, number, state->registers[number], cfa);
	}
	return !row_is_root(out) && (cfa.loads || cfa.base != arch->sp || cfa.offsets[0] >= 0);
}

/*
 * Sets the rule for the value of register `number` at function entry. A stack copy is preferred to
 * an unmodified register, which a later loop iteration may have modified.
 */
static void locate_initial_value(const struct path_state *state, const struct arch *arch,
				 unsigned number, struct value cfa, struct row *row)
{
	struct value first = value_make_initial(number);
	bool is_intact = value_equal(state->registers[number], first);
	int32_t offset, height;

	if (!is_intact)
		row_set_rule(row, number, REGISTER_UNDEFINED, 0);
	for (size_t i = state->slot_count; i--;) {
		const struct slot *slot = &state->slots[i];
		bool is_popped =
			value_get_difference(slot->address, state->registers[arch->sp], &height) &&
			height < 0;

		if (value_equal(slot->content, first) && !(is_intact && is_popped) &&
		    value_get_difference(slot->address, cfa, &offset))
			row_set_rule(row, number, REGISTER_AT_OFFSET, offset);
	}
}

bool path_state_get_end_row(const struct path_state *state, const struct arch *arch,
			    struct row *out)
{
	struct value cfa = add_offset(value_make_initial(arch->sp), arch_get_call_push_size(arch));
	int32_t offset;

	/* A frame pointer is also valid if another path to this pc has used alloca. */
	if (!path_state_has_frame(state, arch) &&
	    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): sp is below REGISTER_COUNT */
	    value_get_difference(cfa, state->registers[arch->sp], &offset))
		row_init(out, arch->sp, offset, arch->return_register);
	else if (value_get_difference(cfa, state->registers[arch->fp], &offset))
		row_init(out, arch->fp, offset, arch->return_register);
	else
		return false;
	out->is_inferred = true;
	if (arch_has_link_register(arch))
		locate_initial_value(state, arch, arch->return_register, cfa, out);
	else
		row_set_rule(out, arch->return_register, REGISTER_AT_OFFSET, -arch->word_size);
	for (uint64_t left = get_callee_saved(arch); left;)
		locate_initial_value(state, arch, pop_lowest_register(&left), cfa, out);
	return offset >= arch_get_call_push_size(arch) && !row_is_root(out);
}
