/* `report --latency`: percentiles, histograms and the slowest calls. */
#pragma once

#include "analysis/latencies.h"
#include "render/page.h"

/* Fails if there are no timed calls. */
[[nodiscard]] struct error *latency_view_show(const struct latencies *latencies,
					      const struct profile *profile, struct page *page);
