/*
 * The destination of a result. A file is always newly created with mode 0600, never through a link,
 * and is owned by the invoking user. It gets its name only at output_publish(), which keeps an
 * existing non-empty regular file as NAME.old, so a job that fails earlier changes nothing. A
 * device, a pipe or "-" (stdout) is written directly.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

struct output;

[[nodiscard]] struct error *output_create(const char *path, struct output **out);
/* Borrows `fd`, and writes at its current offset. `name` is used in messages. */
struct output *output_create_from_fd(int fd, const char *name);
[[nodiscard]] struct error *output_publish(struct output *output);
/*
 * After a failed write to a published file, keeps a retry from moving that file over NAME.old:
 * moves it to NAME.incomplete, or removes it if it is empty, and gives the previous file its name
 * back. Consumes `cause`, and returns it with the new file name added.
 */
[[nodiscard]] struct error *output_revert(struct output *output, struct error *cause);
/* Removes a file that was never published. */
void output_destroy(struct output *output);
DEFINE_SCOPED(output)

/*
 * Opens the directory `path` one component at a time, and stores an O_PATH descriptor in `out`.
 * Follows only links owned by root, the effective user or the invoking user, since another user's
 * link could redirect a file that root creates.
 */
[[nodiscard]] struct error *output_open_directory(const char *path, int *out);
/* After ENOSPC or EDQUOT, a write is retried while `free_space` returns true. */
void output_set_disk_full_handler(struct output *output, bool (*free_space)(void *context),
				  void *context);

/* Writes all of `data`. After an error, a regular file has the size it had before the call. */
[[nodiscard]] struct error *output_write(struct output *output, const void *data, size_t size);
/* Writes the buffer and empties it. */
[[nodiscard]] struct error *output_drain(struct output *output, struct buffer *buffer);

const char *output_get_name(const struct output *output);
uint64_t output_get_size(const struct output *output); /* bytes written */
/* True for "-", and for another name of the same pipe or file, such as /dev/stdout. */
bool output_is_stdout(const struct output *output);
bool output_is_terminal(const struct output *output);
