/*
 * Sends the spool's traces to a server, oldest first, from a background thread. A trace's
 * FILE_UNSENT marker is removed after delivery, so the next daemon resumes where this one stopped.
 */
#pragma once

#include "daemon/push/protocol.h"
#include "daemon/spool/spool.h"

#define PUSH_AUTH_VARIABLE "UNSPOOL_PUSH_AUTH"

struct pusher;

/* The strings are borrowed. */
struct pusher_options {
	const char *url;
	const struct protocol *protocol;
	const char *auth_path; /* reloaded for each request; nullptr selects PUSH_AUTH_VARIABLE */
	const char *ca_path;
};

struct pusher_totals {
	uint64_t pushed;  /* traces */
	uint64_t failed;  /* attempts */
	uint64_t dropped; /* traces that were rejected, or deleted before they were sent */
	uint64_t pending;
};

/* Validates options, and removes PUSH_AUTH_VARIABLE from the environment. Starts no thread. */
[[nodiscard]] struct error *pusher_create(const struct pusher_options *options,
					  struct pusher **out);
void pusher_destroy(struct pusher *pusher);
DEFINE_SCOPED(pusher)

/* Queues the unsent traces in spool and starts the thread. Borrows spool until pusher_stop(). */
[[nodiscard]] struct error *pusher_start(struct pusher *pusher, const struct spool *spool);
/* pusher_add() and pusher_get_totals() never block on the network. */
void pusher_add(struct pusher *pusher, uint64_t timestamp);
struct pusher_totals pusher_get_totals(struct pusher *pusher);
/* Sends queued traces for up to 5 s, or until a request must be retried, then joins the thread. */
void pusher_stop(struct pusher *pusher);
