/* Downloads debug files from DEBUGINFOD_URLS. The client library is loaded on demand. */
#pragma once

#include "elf/elf_file.h"

struct downloader;

/* Call before dropping privileges: as root, creates a cache directory owned by "nobody". */
[[nodiscard]] struct error *downloader_create(struct downloader **out);
/* Blocks. Returns nullptr unless a server has a file with build id `id`. */
struct elf_file *downloader_fetch(struct downloader *downloader, const struct build_id *id);
