#include "format/function_identity.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>

#include "base/buffer.h"
#include "profile/calls.h"

/* The distinct files, modules or symbols of the calls that share a name. */
struct variants {
	uint32_t first_of_side[2];
	uint32_t exclusive_of_side[2]; /* the variant on that side only; UINT32_MAX if several */
	bool has_conflict;	       /* one side has several */
};

struct name_group {
	struct variants files;
	struct variants modules;
	struct variants symbols;
	/* Set for members and for functions inlined from headers, whose file may vary. */
	bool is_single_definition;
};

struct symbol {
	uint64_t start;
	string_id file;
	uint64_t file_address; /* the lowest address with a line in a translation unit */
	bool has_lines;
	bool is_plain; /* a C identifier: constructors and Rust instances repeat their names */
};

struct name_info {
	uint32_t text; /* without a clone suffix; 0 until needed */
	bool is_plain;
	bool is_scoped;
};

enum file_kind : uint8_t { FILE_UNCLASSIFIED, FILE_TRANSLATION_UNIT, FILE_OTHER };

struct builder {
	struct function_identities *identities;
	const struct profile *profile;
	const uint8_t *sides_of_frame; /* nullptr without a comparison */
	struct intern_table name_group_keys;
	struct intern_table symbol_keys;
	VECTOR(struct name_group) name_groups;
	VECTOR(struct symbol) symbols;
	VECTOR(struct name_info) names;
	VECTOR(enum file_kind) file_kinds;
	VECTOR(uint8_t) sides_of_module; /* by id in texts */
};

static struct name_info get_name_info(struct builder *builder, string_id id)
{
	struct name_info *info = vector_get_or_extend(&builder->names, id);
	const char *name = profile_get_string(builder->profile, id);

	if (!info->text) {
		const char *end = name;

		/* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): stops at the NUL */
		while (isalnum((unsigned char)*end) || *end == '_')
			end++;
		info->text = intern_add(&builder->identities->texts, name,
					name_get_size_without_clone(name));
		info->is_plain = !*end;
		info->is_scoped = memmem(name, strcspn(name, "("), "::", 2) &&
				  !strstr(name, "(anonymous namespace)");
	}
	return *info;
}

static bool is_translation_unit(struct builder *builder, string_id file)
{
	enum file_kind *kind = vector_get_or_extend(&builder->file_kinds, file);

	if (*kind == FILE_UNCLASSIFIED) {
		const char *extension =
			strrchr(profile_get_string(builder->profile, file), '.') ?: "";

		*kind = fnmatch(".@(c|cc|cpp|cxx|c++|m|mm|s)", extension,
				FNM_EXTMATCH | FNM_CASEFOLD) ?
				FILE_OTHER :
				FILE_TRANSLATION_UNIT;
	}
	return *kind == FILE_TRANSLATION_UNIT;
}

/* A function's body may include lines of other files, so the lowest address decides its file. */
static uint32_t add_symbol(struct builder *builder, const struct frame *frame, struct call call)
{
	uint64_t key[] = {frame->module, frame->function_start, call.name};
	uint32_t id = intern_add(&builder->symbol_keys, key, sizeof(key));
	struct symbol *symbol = vector_get_or_extend(&builder->symbols, id);

	symbol->start = frame->function_start;
	symbol->has_lines |= call.file != 0;
	/* An unknown start is stored as the address itself. */
	symbol->is_plain |= frame->function_start && frame->function_start < frame->address &&
			    get_name_info(builder, call.name).is_plain;
	if (is_translation_unit(builder, call.file) &&
	    (!symbol->file || frame->address < symbol->file_address)) {
		symbol->file = call.file;
		symbol->file_address = frame->address;
	}
	return id;
}

/* Returns the id in texts of the module's file name, without a library's version. */
static uint32_t add_module(struct builder *builder, module_id module, uint8_t sides)
{
	const struct profile *profile = builder->profile;
	const char *name =
		basename(profile_get_string(profile, profile_get_module(profile, module)->path));
	const char *version = strstr(name, ".so.");
	uint32_t id = intern_add(&builder->identities->texts, name,
				 version ? version - name + strlen(".so") : strlen(name));

	*vector_get_or_extend(&builder->sides_of_module, id) |= sides;
	return id;
}

static void add_frame(struct builder *builder, frame_id id)
{
	struct function_identities *identities = builder->identities;
	struct calls calls = frame_get_calls(builder->profile, id);
	bool is_native = calls.frame->kind == FRAME_NATIVE;
	bool is_comparison = builder->sides_of_frame;
	uint8_t sides = is_comparison ? builder->sides_of_frame[id] : SIDE_BEFORE;
	uint32_t module =
		is_comparison && is_native ? add_module(builder, calls.frame->module, sides) : 0;

	*vector_get_or_extend(&identities->first_call_of_frame, id) = identities->calls.count;
	for (size_t i = 0; i < calls.count; i++) {
		struct call call = calls_get(&calls, i);
		struct name_info name = get_name_info(builder, call.name);
		uint32_t key[] = {name.text, call.kind,
				  is_native && !is_comparison ? call.module : 0};
		struct identity_call entry = {
			.name_group = intern_add(&builder->name_group_keys, key, sizeof(key)),
			.symbol = is_native && !i ? add_symbol(builder, calls.frame, call) : 0,
			.file = !i && calls.frame->file ? calls.frame->file : call.file,
			.module = module,
		};
		struct name_group *name_group =
			vector_get_or_extend(&builder->name_groups, entry.name_group);

		if (is_native) {
			bool is_in_header = entry.file && !is_translation_unit(builder, entry.file);

			name_group->is_single_definition |=
				name.is_scoped || (call.inlined && is_in_header);
			entry.file = is_in_header ? 0 : entry.file;
		}
		if (entry.file && sides)
			source_paths_add(&identities->paths, entry.file, sides);
		vector_push(&identities->calls, entry);
	}
}

/* NOLINTBEGIN(clang-analyzer-core.NullDereference): add_frame() fills the vectors for each call */
static void add_variant(struct variants *variants, uint32_t id, uint8_t sides)
{
	for (int side = 0; side < 2; side++) {
		uint32_t *first = &variants->first_of_side[side];
		uint32_t *exclusive = &variants->exclusive_of_side[side];

		if (!(sides >> side & 1))
			continue;
		variants->has_conflict |= *first && *first != id;
		*first = *first ?: id;
		if (sides != SIDE_BOTH)
			*exclusive = !*exclusive || *exclusive == id ? id : UINT32_MAX;
	}
}

/* Whether each side has exactly one variant that the other lacks: a file that was renamed. */
static bool has_renamed_variant(const struct variants *variants)
{
	const uint32_t *exclusive = variants->exclusive_of_side;

	return exclusive[0] && exclusive[1] && MAX(exclusive[0], exclusive[1]) != UINT32_MAX;
}

static void count_variants(struct builder *builder, struct identity_call *call)
{
	struct name_group *name_group = &builder->name_groups.items[call->name_group];
	const struct symbol *symbol = vector_get_or_extend(&builder->symbols, call->symbol);

	if (call->symbol)
		call->file = symbol->file ?: call->file;

	const struct source_path *file = source_paths_find(&builder->identities->paths, call->file);

	if (file && !name_group->is_single_definition)
		add_variant(&name_group->files, file->canonical_id, file->sides);
	if (call->module)
		add_variant(&name_group->modules, call->module,
			    builder->sides_of_module.items[call->module]);
	/* Addresses change with every build. */
	if (symbol->is_plain && !symbol->has_lines && !builder->sides_of_frame)
		add_variant(&name_group->symbols, call->symbol, SIDE_BEFORE);
}

static void append_qualifier(const struct builder *builder, const struct identity_call *call,
			     struct buffer *out)
{
	const struct name_group *name_group = &builder->name_groups.items[call->name_group];
	const struct symbol *symbol = &builder->symbols.items[call->symbol];
	const struct source_path *file = source_paths_find(&builder->identities->paths, call->file);

	if (file && name_group->files.has_conflict) {
		if (file->sides == SIDE_BOTH || !has_renamed_variant(&name_group->files))
			buffer_append_string(out, file->suffix);
	} else if (name_group->symbols.has_conflict && symbol->is_plain) {
		buffer_printf(out, "%#" PRIx64, symbol->start);
	} else if (name_group->modules.has_conflict &&
		   builder->sides_of_module.items[call->module] == SIDE_BOTH) {
		/* A module on one side only is probably the same program under another name. */
		buffer_append_string(out,
				     intern_get_key(&builder->identities->texts, call->module));
	}
}
/* NOLINTEND(clang-analyzer-core.NullDereference) */

static void build_identities(struct function_identities *identities, const struct profile *profile,
			     const uint8_t *sides_of_frame)
{
	struct builder builder = {identities, profile, sides_of_frame};
	scoped(buffer) struct buffer qualifier = {0};

	identities->is_built = true;
	identities->paths.profile = profile;
	for (frame_id id = 1; id <= intern_get_count(&profile->frames); id++)
		add_frame(&builder, id);
	source_paths_resolve(&identities->paths);
	vector_for_each(call, &identities->calls)
		count_variants(&builder, call);
	vector_for_each(call, &identities->calls) {
		qualifier.size = 0;
		append_qualifier(&builder, call, &qualifier);
		call->qualifier = intern_add(&identities->texts, qualifier.data, qualifier.size);
	}
	intern_table_release(&builder.name_group_keys);
	intern_table_release(&builder.symbol_keys);
	vector_deinit(&builder.name_groups);
	vector_deinit(&builder.symbols);
	vector_deinit(&builder.names);
	vector_deinit(&builder.file_kinds);
	vector_deinit(&builder.sides_of_module);
}

void identities_build(struct function_identities *identities, const struct profile *profile)
{
	build_identities(identities, profile, nullptr);
}

static void mark_frames(const struct sample_aggregator *sample_aggregator,
			enum comparison_side side, uint8_t *sides_of_frame)
{
	scoped(memory) bool *is_marked = alloc_zeroed(
		intern_get_count(&sample_aggregator->profile->stacks) + 1, sizeof(bool));

	vector_for_each(row, &sample_aggregator->rows) {
		struct stack stack = profile_get_stack(sample_aggregator->profile, row->key.stack);

		for (size_t i = 0; !is_marked[row->key.stack] && i < stack.depth; i++)
			sides_of_frame[stack.frames[i]] |= side;
		is_marked[row->key.stack] = true;
	}
}

void identities_build_for_comparison(struct function_identities *identities,
				     const struct sample_aggregator *before,
				     const struct sample_aggregator *after)
{
	scoped(memory) uint8_t *sides_of_frame =
		alloc_zeroed(intern_get_count(&after->profile->frames) + 1, 1);

	mark_frames(before, SIDE_BEFORE, sides_of_frame);
	mark_frames(after, SIDE_AFTER, sides_of_frame);
	build_identities(identities, after->profile, sides_of_frame);
}

const char *identities_get_qualifier(const struct function_identities *identities, frame_id frame,
				     size_t call_index)
{
	if (frame >= identities->first_call_of_frame.count)
		return "";

	size_t index = identities->first_call_of_frame.items[frame] + call_index;

	return intern_get_key(&identities->texts, identities->calls.items[index].qualifier);
}

void function_identities_release(struct function_identities *identities)
{
	source_paths_deinit(&identities->paths);
	intern_table_release(&identities->texts);
	vector_deinit(&identities->first_call_of_frame);
	vector_deinit(&identities->calls);
	*identities = (struct function_identities){0};
}

size_t name_get_size_without_clone(const char *name)
{
	static const char *const kinds[] = {"cold",	  "isra",   "constprop",
					    "part",	  "llvm",   "lto_priv",
					    "localalias", "__uniq", "specialized"};

	for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
		size_t size = dot - name;
		size_t opening = strlen(" [clone ");

		if (size > opening && memcmp(dot - opening, " [clone ", opening) == 0)
			return size - opening;
		for (size_t i = 0; size && i < ARRAY_SIZE(kinds); i++) {
			if (strncmp(dot + 1, kinds[i], strlen(kinds[i])) != 0)
				continue;

			/* Only ".cold" comes without a number. Go's "main.part" is no clone. */
			const char *rest = dot + 1 + strlen(kinds[i]);

			if (*rest ? *rest == '.' && isdigit((unsigned char)rest[1]) : i == 0)
				return size;
		}
	}
	return strlen(name);
}
