#include "source/bpf/probe_resolver.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/log.h"
#include "base/untrusted.h"
#include "process/snapshot.h"
#include "source/bpf/command_files.h"

#ifdef __aarch64__
constexpr uint16_t HOST_MACHINE = EM_AARCH64;
#else
constexpr uint16_t HOST_MACHINE = EM_X86_64;
#endif

/* Each is an event of its own. */
constexpr size_t MAX_LATE_RETURN_SITES = 64;

void probe_resolver_add_request(struct probe_resolver *resolver,
				const struct probe_request *request)
{
	struct request_state state = {.request = *request};

	state.request.file = request->file ? alloc_string(request->file) : nullptr;
	state.request.provider = alloc_string(request->provider ?: "");
	state.request.name = alloc_string(request->name);
	vector_push(&resolver->requests, state);
}

void probe_resolver_deinit(struct probe_resolver *resolver)
{
	vector_for_each(state, &resolver->requests) {
		free((void *)state->request.file);
		free((void *)state->request.provider);
		free((void *)state->request.name);
		vector_for_each(file, &state->files)
			fd_release(&file->fd);
		vector_deinit(&state->files);
	}
	vector_deinit(&resolver->requests);
	intern_table_release(&resolver->argument_lists);
	intern_table_release(&resolver->return_sites);
}

static bool was_searched(const struct probe_resolver *resolver, const struct request_state *state,
			 int fd, const struct stat *status)
{
	vector_for_each(file, &state->files) {
		bool has_sites = file->fd >= 0;
		bool is_unmodified =
			file->status.st_size == status->st_size &&
			!memcmp(&file->status.st_mtim, &status->st_mtim, sizeof(status->st_mtim));

		/* The inode number of a file that is not held open can be reused. */
		if (file->status.st_dev == status->st_dev &&
		    file->status.st_ino == status->st_ino && (has_sites || is_unmodified))
			return true;
		if (has_sites && is_unmodified &&
		    uprobe_events_is_same_inode(resolver->events, file->fd, fd))
			return true;
	}
	return false;
}

static struct error *store_arguments(struct probe_resolver *resolver, int map_fd,
				     const struct probe_argument_list *arguments, uint32_t *index)
{
	*index = intern_add(&resolver->argument_lists, arguments, sizeof(*arguments));
	if (bpf_map_update_elem(map_fd, index, arguments, BPF_ANY))
		return error_from_errno("cannot store argument list %u; the limit is %d", *index,
					MAX_PROBE_ARGUMENT_LISTS);
	return nullptr;
}

/* Returns false if `address` in `elf` was already a return site of `request`. */
static bool register_return_site(struct probe_resolver *resolver,
				 const struct probe_request *request, const struct elf_file *elf,
				 uint64_t address)
{
	uint64_t key[] = {request->tag, elf->status.st_dev, elf->status.st_ino, address};
	uint32_t previous_count = intern_get_count(&resolver->return_sites);

	return intern_add(&resolver->return_sites, key, sizeof(key)) > previous_count;
}

/* Sites with equal cookies share an event, because each event takes 0.1 s to close. */
static struct error *define_events(struct probe_resolver *resolver,
				   const struct probe_request *request, const struct elf_file *elf,
				   probe_sites *sites)
{
	scoped(vector) probe_sites group = {};

	vector_for_each(site, sites)
		if (site->role & ROLE_RETURN_SITE)
			register_return_site(resolver, request, elf, site->address);
	while (sites->count) {
		struct probe_site first = sites->items[0];
		union probe_cookie cookie = {.tag = request->tag, .role = first.role};
		size_t remaining_count = 0;

		group.count = 0;
		vector_for_each(site, sites)
			if (site->role == first.role &&
			    (!request->arguments_map_fd ||
			     !memcmp(&site->arguments, &first.arguments, sizeof(first.arguments))))
				vector_push(&group, *site);
			else
				sites->items[remaining_count++] = *site;
		sites->count = remaining_count;
		if (request->arguments_map_fd)
			TRY(store_arguments(resolver, request->arguments_map_fd, &first.arguments,
					    &cookie.argument_list_index));
		TRY(uprobe_events_define(resolver->events, request, elf, &group, cookie));
	}
	return nullptr;
}

/* Borrows `fd`, which is -1 if the file could not be opened. */
static struct error *search_file(struct probe_resolver *resolver, struct request_state *state,
				 int fd, const char *path)
{
	scoped(elf_file) struct elf_file *elf = nullptr;
	scoped(vector) probe_sites sites = {};
	struct searched_file searched = {.fd = -1};

	if (fd < 0 || fstat(fd, &searched.status) ||
	    was_searched(resolver, state, fd, &searched.status))
		return nullptr;
	vector_push(&state->files, searched);
	if (log_debug_error(elf_file_open(fcntl(fd, F_DUPFD_CLOEXEC, 0), &elf)) ||
	    elf->machine != HOST_MACHINE || !elf->is_64_bit)
		return nullptr;

	struct error *err = probe_request_find_sites(
		&state->request, &(struct probe_file){elf, path, resolver->debug_search}, &sites);

	if (!err && sites.count) {
		log_debug("probing %s at %zu sites in %s", state->request.name, sites.count, path);
		state->site_count += sites.count;
		state->files.items[state->files.count - 1].fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
		err = define_events(resolver, &state->request, elf, &sites);
	}
	return err ? error_wrap(err, "cannot probe %s in %s", state->request.name, path) : nullptr;
}

static struct error *search_path(struct probe_resolver *resolver, struct request_state *state,
				 int root_fd, const char *path)
{
	scoped(fd) int fd = untrusted_open(root_fd, path);

	return search_file(resolver, state, fd, path);
}

static struct error *search_matching_paths(struct probe_resolver *resolver,
					   struct request_state *state,
					   const struct intern_table *paths)
{
	for (uint32_t id = 1; id <= intern_get_count(paths); id++)
		if (probe_request_matches_path(&state->request, intern_get_key(paths, id)))
			TRY(search_path(resolver, state, AT_FDCWD, intern_get_key(paths, id)));
	return nullptr;
}

struct error *probe_resolver_search_command(struct probe_resolver *resolver, char *const *arguments)
{
	scoped(intern_table) struct intern_table paths = {};

	command_list_files(arguments, &paths);
	vector_for_each(state, &resolver->requests)
		TRY(search_matching_paths(resolver, state, &paths));
	return nullptr;
}

static int open_root(uint32_t tid)
{
	scoped(memory) char *path = alloc_printf("/proc/%u/root", tid);

	return open(path, O_PATH | O_CLOEXEC);
}

/* If the process has exited, others may map the same path, so unspool's root is the last resort. */
static int open_mapped_file(const struct mapping_record *mapping)
{
	scoped(memory) char *link = alloc_printf("/proc/%u/map_files/%" PRIx64 "-%" PRIx64,
						 mapping->tid, mapping->start, mapping->end);
	int fd = untrusted_open_proc_link(link);

	if (fd >= 0)
		return fd;

	scoped(fd) int root_fd = open_root(mapping->tid);

	return untrusted_open(root_fd >= 0 ? root_fd : AT_FDCWD, mapping->path);
}

struct error *probe_resolver_search_mapping(struct probe_resolver *resolver,
					    const struct mapping_record *mapping)
{
	scoped(fd) int fd = -1;

	if (!mapping_record_has_file(mapping) || mapping->path[0] != '/')
		return nullptr;
	vector_for_each(state, &resolver->requests) {
		if (!probe_request_matches_path(&state->request, mapping->path))
			continue;
		if (fd < 0)
			fd = open_mapped_file(mapping);
		TRY(search_file(resolver, state, fd, mapping->path));
	}
	return nullptr;
}

typedef VECTOR(struct mapping_record *) mapping_list;

static void mapping_list_release(mapping_list *mappings)
{
	vector_for_each(mapping, mappings)
		free(*mapping);
	vector_deinit(mappings);
}

static mapping_list read_code_mappings(uint32_t tid)
{
	scoped(memory) char *maps_path = alloc_printf("/proc/%u/maps", tid);
	scoped(stream) FILE *maps = fopen(maps_path, "re");
	scoped(memory) char *line = nullptr;
	size_t capacity = 0;
	mapping_list mappings = {};

	while (maps && getline(&line, &capacity, maps) > 0) {
		struct mapping_record *mapping =
			snapshot_parse_line(&(struct mapping_record){.tid = tid}, line);

		if (mapping)
			vector_push(&mappings, mapping);
	}
	return mappings;
}

bool process_has_probe_site(uint32_t tid, const struct probe_request *request)
{
	scoped(mapping_list) mapping_list mappings = read_code_mappings(tid);
	scoped(vector) probe_sites sites = {};

	vector_for_each(mapping, &mappings) {
		scoped(elf_file) struct elf_file *elf = nullptr;
		int fd = (*mapping)->path[0] == '/' ? open_mapped_file(*mapping) : -1;

		if (fd >= 0 && !log_debug_error(elf_file_open(fd, &elf)))
			log_debug_error(probe_request_find_sites(
				request,
				&(struct probe_file){elf, (*mapping)->path,
						     &(struct debug_search){}},
				&sites));
	}
	return sites.count;
}

struct error *probe_resolver_search_process(struct probe_resolver *resolver, uint32_t tid)
{
	scoped(mapping_list) mapping_list mappings = read_code_mappings(tid);
	scoped(fd) int root_fd = open_root(tid);

	vector_for_each(mapping, &mappings)
		TRY(probe_resolver_search_mapping(resolver, *mapping));
	vector_for_each(state, &resolver->requests)
		if (root_fd >= 0 && state->request.file && state->request.file[0] == '/')
			TRY(search_path(resolver, state, root_fd, state->request.file));
	return nullptr;
}

static struct error *define_return_site(struct probe_resolver *resolver,
					const struct probe_request *request,
					const struct mapping_record *mapping,
					const struct return_site_record *record)
{
	scoped(elf_file) struct elf_file *elf = nullptr;
	scoped(vector) probe_sites sites = {};
	uint64_t offset = record->address - mapping->start + mapping->file_offset;
	int fd = mapping->path[0] == '/' ? open_mapped_file(mapping) : -1;

	if (fd < 0 || log_debug_error(elf_file_open(fd, &elf)))
		return nullptr;
	vector_for_each(segment, &elf->segments) {
		uint64_t address = offset - segment->p_offset + segment->p_vaddr;

		if (elf_segment_is_executable(segment) &&
		    offset - segment->p_offset < segment->p_filesz &&
		    register_return_site(resolver, request, elf, address))
			vector_push(&sites,
				    (struct probe_site){.address = address, .role = record->role});
	}
	resolver->late_return_site_count += sites.count;
	return define_events(resolver, request, elf, &sites);
}

struct error *probe_resolver_add_return_site(struct probe_resolver *resolver,
					     const struct return_site_record *record)
{
	if (resolver->late_return_site_count >= MAX_LATE_RETURN_SITES)
		return nullptr;

	scoped(mapping_list) mapping_list mappings = read_code_mappings(record->tid);

	vector_for_each(state, &resolver->requests) {
		if (state->request.kind != PROBE_CALL ||
		    state->request.tag != record->function_index)
			continue;
		vector_for_each(mapping, &mappings)
			if (record->address >= (*mapping)->start &&
			    record->address < (*mapping)->end)
				return define_return_site(resolver, &state->request, *mapping,
							  record);
	}
	return nullptr;
}

struct error *probe_resolver_search_named_files(struct probe_resolver *resolver)
{
	vector_for_each(state, &resolver->requests) {
		const char *name = state->request.file;

		if (!name || state->files.count)
			continue;

		scoped(memory) char *executable = command_find_executable(name);
		scoped(intern_table) struct intern_table libraries = {};

		TRY(search_path(resolver, state, AT_FDCWD, name));
		if (executable)
			TRY(search_path(resolver, state, AT_FDCWD, executable));
		if (!strchr(name, '/'))
			command_list_libraries(name, &libraries);
		TRY(search_matching_paths(resolver, state, &libraries));
	}
	return nullptr;
}
