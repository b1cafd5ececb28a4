/* The user on whose behalf unspool runs. */
#pragma once

#include <sys/types.h>

struct invoking_user {
	uid_t uid;
	gid_t gid;
};

/*
 * Returns whether a user other than root started this process with sudo, directly or through
 * wrappers such as timeout, and stores that user in `out`. False inside a root shell (`sudo -i`).
 */
bool invoking_user_find(struct invoking_user *out);
/* Returns whether `owner` is root, the effective user or the invoking user. */
bool invoking_user_trusts_owner(uid_t owner);
/* Switches this process to the ids, groups and home of `target_user`. Returns 0, or sets errno. */
int invoking_user_become(const struct invoking_user *target_user);
