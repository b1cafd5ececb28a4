/* Address spaces against a model that has one entry for each page. */
#include "unit.h"

#include "process/address_space.h"

enum { PAGE = 4096, PAGE_COUNT = 64, FILE_COUNT = 3, ITERATION_COUNT = 300 };

struct page {
	struct binary *binary; /* nullptr if nothing is mapped */
	uint64_t file_offset;
};

struct model {
	struct page pages[PAGE_COUNT];
};

/* The test holds a reference to each binary, so none becomes idle. */
static struct binary files[FILE_COUNT] = {{.references = 1}, {.references = 1}, {.references = 1}};

static struct mapping make_random_mapping(struct model *model)
{
	uint64_t first = random() % PAGE_COUNT;
	uint64_t count = 1 + random() % 8;
	uint64_t end = MIN(first + count, PAGE_COUNT);
	struct mapping mapping = {first * PAGE, end * PAGE, random() % 100 * PAGE,
				  binary_hold(&files[random() % FILE_COUNT])};

	for (uint64_t page = first; page < end; page++)
		model->pages[page] =
			(struct page){mapping.binary, mapping.file_offset + (page - first) * PAGE};
	return mapping;
}

/* The unwinder caches the full range of a found mapping, so every page of it is checked. */
static void assert_matches(const struct address_space *space, const struct model *model)
{
	for (uint64_t page = 0; page < PAGE_COUNT; page++) {
		struct mapping found;
		bool is_mapped =
			address_space_find(space, page * PAGE + page % 2 * (PAGE - 1), &found);

		assert_int_equal(is_mapped, model->pages[page].binary != nullptr);
		if (!is_mapped)
			continue;
		assert_in_range(page * PAGE, found.start, found.end - 1);
		for (uint64_t address = found.start; address < found.end; address += PAGE) {
			assert_ptr_equal(found.binary, model->pages[address / PAGE].binary);
			assert_int_equal(found.file_offset + address - found.start,
					 model->pages[address / PAGE].file_offset);
		}
	}
}

static int check_references(void **state)
{
	for (size_t i = 0; i < FILE_COUNT; i++)
		assert_int_equal(files[i].references, 1);
	return 0;
}

static void test_mapping_a_shared_space_copies_on_write(void **state)
{
	struct address_space *space = address_space_create();
	struct model model = {0};

	for (int iteration = 0; iteration < ITERATION_COUNT; iteration++) {
		struct address_space *shared = iteration % 2 ? address_space_hold(space) : nullptr;
		struct model before = model;

		address_space_map(&space, make_random_mapping(&model));
		assert_matches(space, &model);
		if (shared)
			assert_matches(shared, &before);
		address_space_drop(shared);
	}
	address_space_drop(space);
}

static void test_inherited_mappings_are_visible_in_gaps(void **state)
{
	for (int iteration = 0; iteration < ITERATION_COUNT; iteration++) {
		struct address_space *space = address_space_create();
		struct model model = {0};

		space->inherited = address_space_create();
		for (int i = 0; i < 8; i++)
			address_space_fill(space->inherited, make_random_mapping(&model));
		for (int i = 0; i < 5; i++)
			address_space_map(&space, make_random_mapping(&model));
		assert_matches(space, &model);
		address_space_drop(space);
	}
}

static void test_anonymous_code_replaces_file_and_is_not_split(void **state)
{
	struct address_space *space = address_space_create();
	struct mapping found;

	address_space_map(&space, (struct mapping){1000, 9000, 0, binary_hold(files)});
	address_space_map(&space, (struct mapping){2000, 8000});
	address_space_map(&space, (struct mapping){3000, 4000});
	assert_true(address_space_find(space, 3500, &found));
	assert_null(found.binary);
	assert_int_equal(space->mappings.count, 3);
	assert_true(address_space_overlaps(space, 8999, 10000));
	assert_false(address_space_overlaps(space, 9000, 10000));
	assert_false(address_space_overlaps(space, 0, 1000));
	address_space_drop(space);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(test_mapping_a_shared_space_copies_on_write,
					  check_references),
		cmocka_unit_test_teardown(test_inherited_mappings_are_visible_in_gaps,
					  check_references),
		cmocka_unit_test_teardown(test_anonymous_code_replaces_file_and_is_not_split,
					  check_references),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
