#pragma once

#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "base/error.h"

/* Starts a thread with all signals blocked, so that it receives none meant for the main thread. */
[[nodiscard]] static inline struct error *background_thread_start(void *(*function)(void *),
								  void *argument, pthread_t *out)
{
	sigset_t all_signals;
	sigset_t original_mask;

	/* AddressSanitizer ignores pthread_attr_setsigmask_np(), so the mask is inherited. */
	sigfillset(&all_signals);
	pthread_sigmask(SIG_SETMASK, &all_signals, &original_mask);

	int code = pthread_create(out, nullptr, function, argument);

	pthread_sigmask(SIG_SETMASK, &original_mask, nullptr);
	return code ? error_create(code, "cannot start a thread: %s", strerror(code)) : nullptr;
}
