/* The output options that `report` and `diff` share. */
#pragma once

#include <argp.h>

struct page_options {
	bool is_json;
	size_t rows; /* as in struct page */
};

/* A child parser. Its input is a zeroed struct page_options. */
extern const struct argp page_options_argp;
