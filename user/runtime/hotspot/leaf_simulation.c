#include "runtime/hotspot/leaf_simulation.h"

/* The code is decoded at these addresses, in the chunk at 0. */
constexpr uint64_t COPY_START = 64;
constexpr uint64_t COPY_PC = COPY_START + LEAF_CODE_BEFORE;
constexpr uint64_t COPY_END = COPY_START + LEAF_CODE_SIZE;
constexpr size_t MAX_STORES = 16;
constexpr uint64_t WORD_SIZE = 8;

struct machine {
	struct code_source source;
	const struct leaf_simulation *simulation;
	struct registers registers;
	bool has_restored_fp;
	bool has_set_fp;
	size_t store_count;
	struct {
		uint64_t address;
		uint64_t value;
	} stores[MAX_STORES];
};

static enum lookup read_code_copy(struct code_source *source, const struct code_region *region,
				  uint64_t address, size_t size, uint8_t *out)
{
	const struct machine *machine = container_of(source, struct machine, source);

	memset(out, 0, size);
	memcpy(out + COPY_START, machine->simulation->code, LEAF_CODE_SIZE);
	return LOOKUP_FOUND;
}

static bool load_word(const struct machine *machine, uint64_t address, uint64_t *out)
{
	for (size_t i = machine->store_count; i--;) {
		if (machine->stores[i].address == address) {
			*out = machine->stores[i].value;
			return true;
		}
	}
	return stack_read_word(&machine->simulation->walk->memory, address, out);
}

static void apply_effect(struct machine *machine, const struct effect *effect)
{
	const struct arch *arch = machine->simulation->walk->arch;
	struct registers *registers = &machine->registers;
	uint64_t value = 0;
	bool is_known = registers_get(registers, effect->base, &value);

	value += effect->offset;
	if (effect->kind == EFFECT_STORE) {
		if (is_known && effect->number < REGISTER_COUNT &&
		    machine->store_count < MAX_STORES) {
			machine->stores[machine->store_count].address = value;
			machine->stores[machine->store_count++].value =
				registers->values[effect->number];
		}
		return;
	}
	if (effect->number == arch->fp) {
		machine->has_restored_fp = effect->kind == EFFECT_LOAD && effect->base == arch->sp;
		machine->has_set_fp = effect->kind == EFFECT_SET && effect->base == arch->sp;
	}
	if (is_known && (effect->kind == EFFECT_SET || load_word(machine, value, &value)))
		registers_set(registers, effect->number, value);
	else
		registers_invalidate(registers, effect->number);
}

/* `end` is the address just above the saved frame pointer and return address. */
static bool read_frame_record(const struct machine *machine, uint64_t end, struct java_caller *out)
{
	out->sp = end;
	return load_word(machine, end - WORD_SIZE, &out->pc) &&
	       load_word(machine, end - 2 * WORD_SIZE, &out->fp);
}

static bool simulate_return(const struct machine *machine, struct java_caller *out)
{
	const struct arch *arch = machine->simulation->walk->arch;
	const struct registers *registers = &machine->registers;

	out->fp = registers->values[arch->fp];
	out->sp = registers->values[arch->sp] + arch_get_call_push_size(arch);
	return arch_has_link_register(arch) ?
		       registers_get(registers, arch->return_register, &out->pc) :
		       load_word(machine, registers->values[arch->sp], &out->pc);
}

bool leaf_simulation_run(const struct leaf_simulation *simulation, struct java_caller *out)
{
	const struct arch *arch = simulation->walk->arch;
	struct machine machine = {
		{.read_code = read_code_copy}, simulation, *simulation->registers};
	const uint64_t *values = machine.registers.values;
	uint64_t address = COPY_PC;
	struct instruction instruction;
	struct code code;

	code_init(&code, arch, &machine.source, nullptr);
	for (unsigned count = 0; count < simulation->max_instructions; count++) {
		code_decode(&code, address, &instruction);
		address += instruction.size;
		if (address > COPY_END || !instruction.size)
			return false;
		for (size_t i = 0; i < instruction.effect_count; i++)
			apply_effect(&machine, &instruction.effects[i]);
		machine.registers.known &= ~instruction.clobbered;
		if (!(machine.registers.known & REGISTER_BIT(arch->sp)))
			return false;
		/* The jumps and calls of a prologue are to slow paths, so it is read in order. */
		if (simulation->prologue_remainder) {
			if (address - COPY_PC >= simulation->prologue_remainder)
				return read_frame_record(
					&machine, values[arch->sp] + simulation->frame_size, out);
			continue;
		}
		if (simulation->ends_at_frame_pointer && machine.has_set_fp)
			return read_frame_record(&machine, values[arch->fp] + 2 * WORD_SIZE, out);
		/* An exception is rethrown with a jump after the epilogue. */
		if (instruction.flow == FLOW_RETURN ||
		    (instruction.flow >= FLOW_JUMP && machine.has_restored_fp))
			return simulate_return(&machine, out);
		if (instruction.flow == FLOW_JUMP && instruction.target >= COPY_START &&
		    instruction.target < COPY_END)
			address = instruction.target;
		else if (instruction.flow > FLOW_BRANCH)
			return false;
	}
	return false;
}
