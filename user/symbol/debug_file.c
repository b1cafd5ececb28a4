#include "symbol/debug_file.h"

#include <fcntl.h>
#include <limits.h>
#include <zlib.h>

#include "base/log.h"
#include "base/reader.h"
#include "base/untrusted.h"

#define SYSTEM_DIRECTORY "/usr/lib/debug"

enum { MAX_LINK_SIZE = PATH_MAX + MAX_BUILD_ID_SIZE, CHECKSUM_CHUNK_SIZE = 256 << 10 };

/* The state of the search for one debug file, supplement or package. */
struct debug_file_search {
	const struct debug_search *search;
	int roots[2]; /* the target's root directory, then unspool's */
	size_t root_count;

	/* A candidate must match `id` or, without a build id, `checksum`. */
	struct build_id id;
	bool has_checksum;
	uint32_t checksum;
	/* The program whose debug file is searched for; nullptr for a supplement. */
	const struct elf_file *program;
	bool is_for_package;

	struct elf_file *found;
	char *found_path;
	char *mismatched_path; /* only when a program's debug file is sought */
	bool is_done;	       /* false while only a file without DWARF has been found */
};

bool debug_file_has_dwarf(const struct elf_file *elf)
{
	return elf_file_find_section(elf, ".debug_info") ||
	       elf_file_find_section(elf, ".zdebug_info");
}

bool debug_file_is_package(const struct elf_file *elf)
{
	return elf_file_find_section(elf, ".debug_cu_index");
}

struct elf_file *debug_file_open(int root_fd, const char *path)
{
	int fd = untrusted_open(root_fd, path);
	struct elf_file *elf = nullptr;

	if (fd >= 0)
		error_destroy(elf_file_open(fd, &elf));
	return elf;
}

struct error *debug_file_check_directory(const char *path)
{
	scoped(fd) int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return directory < 0 ? error_from_errno("cannot search %s", path) : nullptr;
}

struct debug_file_id_text debug_file_format_id(const struct build_id *id)
{
	struct debug_file_id_text hex = {""};

	for (size_t i = 0; i < id->size; i++)
		sprintf(hex.text + 2 * i, "%02x", id->bytes[i]);
	return hex;
}

bool debug_file_compute_checksum(const struct elf_file *elf, uint32_t *out)
{
	scoped(buffer) struct buffer chunk = {0};
	uint64_t size = elf->status.st_size;
	uLong checksum = 0;

	if (size > MAX_ELF_READ_SIZE)
		return false;
	for (uint64_t offset = 0; offset < size; offset += chunk.size) {
		if (log_debug_error(elf_file_read(elf, offset,
						  MIN(size - offset, CHECKSUM_CHUNK_SIZE), &chunk)))
			return false;
		checksum = crc32(checksum, (const Bytef *)chunk.data, chunk.size);
	}
	*out = checksum;
	return true;
}

static bool is_matching_build(const struct debug_file_search *state,
			      const struct elf_file *candidate)
{
	uint32_t checksum;

	/* The reader verifies each unit of a package by its id. */
	if (state->is_for_package)
		return debug_file_is_package(candidate);
	if (state->id.size && candidate->build_id.size)
		return build_id_equal(&state->id, &candidate->build_id);
	return state->has_checksum && debug_file_compute_checksum(candidate, &checksum) &&
	       checksum == state->checksum;
}

__attribute__((format(printf, 3, 4))) static void try_path(struct debug_file_search *state,
							   int root, const char *format, ...)
{
	scoped(elf_file) struct elf_file *candidate = nullptr;
	char path[PATH_MAX];
	va_list args;

	if (state->is_done)
		return;
	va_start(args, format);
	int length = vsnprintf(path, sizeof(path), format, args);
	va_end(args);

	if ((size_t)length < sizeof(path))
		candidate = debug_file_open(root, path);
	if (!candidate)
		return;

	bool is_complete = !state->program || debug_file_has_dwarf(candidate);

	if (!is_complete && (state->found || !elf_file_find_section(candidate, ".symtab")))
		return;
	if (!is_matching_build(state, candidate)) {
		log_debug("%s is from another build", path);
		if (state->program && is_complete && !state->mismatched_path)
			state->mismatched_path = alloc_string(path);
		return;
	}
	log_debug("using debug file %s", path);
	elf_file_destroy(state->found);
	free(state->found_path);
	state->found = TAKE(candidate);
	state->found_path = alloc_string(path);
	state->is_done = is_complete;
}

static void try_build_id(struct debug_file_search *state)
{
	const struct debug_file_id_text id = debug_file_format_id(&state->id);
	const char *hex = id.text;

	if (!state->id.size)
		return;
	for (size_t i = 0; i < state->search->directory_count; i++) {
		const char *directory = state->search->directories[i];

		try_path(state, AT_FDCWD, "%s/.build-id/%.2s/%s.debug", directory, hex, hex + 2);
		try_path(state, AT_FDCWD, "%s/%.2s/%s.debug", directory, hex, hex + 2);
		try_path(state, AT_FDCWD, "%s" SYSTEM_DIRECTORY "/.build-id/%.2s/%s.debug",
			 directory, hex, hex + 2);
		/* perf's build-id cache */
		try_path(state, AT_FDCWD, "%s/.build-id/%.2s/%s/debug", directory, hex, hex + 2);
		try_path(state, AT_FDCWD, "%s/.build-id/%.2s/%s/elf", directory, hex, hex + 2);
		try_path(state, AT_FDCWD, "%s/%s/debuginfo", directory, hex);
		try_path(state, AT_FDCWD, "%s/%s/executable", directory, hex);
	}
	for (size_t i = 0; i < state->root_count; i++)
		try_path(state, state->roots[i], SYSTEM_DIRECTORY "/.build-id/%.2s/%s.debug", hex,
			 hex + 2);
}

/* Under each --debug-dir, tries every suffix of `path`, from the full path to the base name. */
static void try_path_suffixes(struct debug_file_search *state, const char *path, const char *suffix)
{
	enum { MAX_TAILS = 32 };

	for (size_t i = 0; i < state->search->directory_count; i++) {
		const char *tail = path;

		for (int attempt_count = 0; tail && attempt_count < MAX_TAILS;
		     attempt_count++, tail = strchr(tail, '/')) {
			tail += strspn(tail, "/");
			try_path(state, AT_FDCWD, "%s/%s%s", state->search->directories[i], tail,
				 suffix);
		}
	}
}

/* Returns the length of `path` up to and including its last slash. */
static int get_directory_length(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? (int)(slash + 1 - path) : 0;
}

/* Returns the file name in a link section, or "". Sets `payload` to the bytes after the name. */
static const char *read_link(const struct elf_file *elf, const char *section_name,
			     struct buffer *content, struct reader *payload)
{
	const Elf64_Shdr *section = elf_file_find_section(elf, section_name);

	if (section && section->sh_size <= MAX_LINK_SIZE)
		log_debug_error(elf_file_read(elf, section->sh_offset, section->sh_size, content));
	*payload = reader_make(content->data, content->size);
	return reader_read_string(payload);
}

/* Returns the file name in .gnu_debuglink, which points into content, or nullptr. */
static const char *read_debuglink(const struct elf_file *elf, struct buffer *content,
				  uint32_t *checksum)
{
	struct reader payload;
	const char *name = read_link(elf, ".gnu_debuglink", content, &payload);

	reader_read_bytes(&payload, 3 - strlen(name) % 4);
	*checksum = reader_read_u32(&payload);
	return payload.failed || strchr(name, '/') ? nullptr : name;
}

bool debug_file_get_link_checksum(const struct elf_file *elf, uint32_t *out)
{
	scoped(buffer) struct buffer content = {};

	return read_debuglink(elf, &content, out);
}

static void try_debuglink(struct debug_file_search *state, const char *path)
{
	scoped(buffer) struct buffer content = {0};
	const char *name = read_debuglink(state->program, &content, &state->checksum);
	int length = get_directory_length(path);

	if (!name)
		return;
	state->has_checksum = true;

	scoped(memory) char *adjacent_path = alloc_printf("%.*s%s", length, path, name);

	for (size_t i = 0; i < state->root_count; i++) {
		try_path(state, state->roots[i], "%s", adjacent_path);
		try_path(state, state->roots[i], "%.*s.debug/%s", length, path, name);
		try_path(state, state->roots[i], SYSTEM_DIRECTORY "/%s", adjacent_path);
		/* Packages may install /usr/lib under the name /lib. */
		if (strncmp(adjacent_path, "/usr/", strlen("/usr/")) == 0)
			try_path(state, state->roots[i], SYSTEM_DIRECTORY "%s",
				 adjacent_path + strlen("/usr"));
	}
	try_path_suffixes(state, adjacent_path, "");
}

static const char *read_supplement_link(const struct elf_file *elf, struct buffer *content,
					struct build_id *id)
{
	struct reader payload;
	const char *name = read_link(elf, ".gnu_debugaltlink", content, &payload);

	*id = (struct build_id){0};
	if (reader_get_remaining(&payload) <= MAX_BUILD_ID_SIZE) {
		id->size = reader_get_remaining(&payload);
		memcpy(id->bytes, payload.at, id->size);
	}
	return name;
}

struct build_id debug_file_get_supplement_id(const struct elf_file *elf)
{
	scoped(buffer) struct buffer content = {0};
	struct build_id id;

	read_supplement_link(elf, &content, &id);
	return id;
}

/*
 * `state` has only its directories set. The skeleton units of `program_path` are at `dwarf_path`.
 */
static struct elf_file *find_package(struct debug_file_search state, const char *program_path,
				     const char *dwarf_path)
{
	state.is_for_package = true;
	try_path_suffixes(&state, program_path, ".dwp");
	for (size_t i = 0; i < state.root_count; i++) {
		try_path(&state, state.roots[i], "%s.dwp", program_path);
		if (dwarf_path != program_path)
			try_path(&state, state.roots[i], "%s.dwp", dwarf_path);
		try_path(&state, state.roots[i], SYSTEM_DIRECTORY "/%s.dwp", program_path);
	}
	free(state.found_path);
	return state.found;
}

/* `state` has only its directories set. `elf`, found at `path`, has the DWARF of `program_path`. */
static struct elf_file *find_supplement(struct debug_file_search state, const struct elf_file *elf,
					const char *path, const char *program_path)
{
	scoped(buffer) struct buffer content = {0};
	const char *name = read_supplement_link(elf, &content, &state.id);
	const char *dwz_suffix = strstr(name, "/.dwz/");

	/* dwz does not process split DWARF, so no file needs both. */
	if (!state.id.size)
		return find_package(state, program_path, path);
	for (size_t i = 0; i < state.root_count; i++) {
		try_path(&state, state.roots[i], "%.*s%s",
			 *name == '/' ? 0 : get_directory_length(path), path, name);
		/* A relative name is relative to the target of the build-id link. */
		if (dwz_suffix)
			try_path(&state, state.roots[i], SYSTEM_DIRECTORY "%s", dwz_suffix);
	}
	try_build_id(&state);
	try_path_suffixes(&state, name, "");
	free(state.found_path);
	return state.found;
}

struct debug_files debug_files_find(const struct debug_search *search, const struct elf_file *elf,
				    const struct debug_origin *origin)
{
	const struct debug_file_search initial_state = {
		.search = search,
		.roots = {origin->root_fd, AT_FDCWD},
		.root_count = origin->root_fd == AT_FDCWD ? 1 : 2,
	};
	const char *path = origin->path ? origin->path : "";
	const char *program_path = origin->recorded_path ?: path;
	struct debug_file_search state = initial_state;

	if (debug_file_has_dwarf(elf))
		return (struct debug_files){
			.supplement = find_supplement(initial_state, elf, path, program_path)};
	state.program = elf;
	state.id = elf->build_id;
	try_build_id(&state);
	if (!state.is_done)
		try_debuglink(&state, path);
	if (state.id.size || state.has_checksum) {
		try_path_suffixes(&state, path, ".debug");
		try_path_suffixes(&state, path, "");
	}

	struct debug_files files = {.debug = state.found, .mismatched_path = state.mismatched_path};

	if (state.is_done)
		files.supplement =
			find_supplement(initial_state, state.found, state.found_path, program_path);
	free(state.found_path);
	return files;
}

void debug_files_release(struct debug_files *files)
{
	elf_file_destroy(files->debug);
	elf_file_destroy(files->supplement);
	free(files->mismatched_path);
	*files = (struct debug_files){0};
}
