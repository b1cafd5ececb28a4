/* The live record source: merges the BPF rings and perf's side-band by time. Drain thread. */
#pragma once

#include "pipeline/record_source.h"
#include "source/bpf/programs.h"

struct capture;

/*
 * Call requirements_check() first. Borrows the options. Processes are followed from here on;
 * nothing is sampled yet.
 */
[[nodiscard]] struct error *capture_create(const struct capture_options *options,
					   struct capture **out);
void capture_destroy(struct capture *capture);

/* Valid until capture_destroy(). Its samples are read in place from the rings. */
struct record_source *capture_get_source(struct capture *capture);
void capture_set_sampling(struct capture *capture, bool on);
/* Returns a descriptor that is readable when a poll is needed before its timeout. */
int capture_get_fd(const struct capture *capture);
struct programs *capture_get_programs(const struct capture *capture);
uint32_t capture_get_cpu_count(const struct capture *capture); /* possible CPUs */
/* Whether a record other than a sample has arrived since the last batch. */
bool capture_has_pending_side_band(struct capture *capture);
