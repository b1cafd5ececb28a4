#include "base/invoking_user.h"

#include <fnmatch.h>
#include <grp.h>
#include <pwd.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/scope.h"
#include "base/units.h"

static bool read_id(const char *variable, uint64_t *out)
{
	const char *text = getenv(variable);

	return text && !log_debug_error(units_parse_integer(text, 0, UINT32_MAX - 1, out));
}

static bool is_shell(const char *program)
{
	const char *shell = getenv("SHELL");
	bool is_listed =
		strcmp(basename(program), "su") == 0 || (shell && strcmp(program, shell) == 0);

	/* Not getusershell(), which is not thread-safe. */
	FILE *shells = fopen("/etc/shells", "re");
	char path[256];

	if (!shells)
		return is_listed;
	while (!is_listed && fscanf(shells, "%255s", path) == 1)
		is_listed = strcmp(program, path) == 0;
	fclose(shells);
	return is_listed;
}

/*
 * Returns whether sudo started a shell without a command or script, as `sudo -i`, `sudo -s` and
 * `sudo su` do. Uses the environment, since ancestor processes are not visible after setsid or in a
 * pid namespace.
 */
static bool is_in_root_shell(void)
{
	scoped(memory) char *command = alloc_string(getenv("SUDO_COMMAND") ?: "");
	char *arguments = command;
	const char *program = strsep(&arguments, " ");

	for (const char *word; (word = strsep(&arguments, " "));)
		if (fnmatch("@(-|-+([ilmp])|--login|--norc|--noprofile|root)", word, FNM_EXTMATCH))
			return false;
	return *program && is_shell(program);
}

bool invoking_user_find(struct invoking_user *out)
{
	uint64_t uid;
	uint64_t gid;

	if (geteuid() != 0 || !read_id("SUDO_UID", &uid) || !read_id("SUDO_GID", &gid) || !uid ||
	    is_in_root_shell())
		return false;
	*out = (struct invoking_user){.uid = uid, .gid = gid};
	return true;
}

bool invoking_user_trusts_owner(uid_t owner)
{
	struct invoking_user invoking_user;

	return owner == 0 || owner == geteuid() ||
	       (invoking_user_find(&invoking_user) && owner == invoking_user.uid);
}

int invoking_user_become(const struct invoking_user *target_user)
{
	const struct passwd *user = getpwuid(target_user->uid);

	if (user && (setenv("HOME", user->pw_dir, 1) || setenv("USER", user->pw_name, 1) ||
		     setenv("LOGNAME", user->pw_name, 1)))
		return -1;
	return (user ? initgroups(user->pw_name, target_user->gid) : setgroups(0, nullptr)) ||
	       setgid(target_user->gid) || setuid(target_user->uid);
}
