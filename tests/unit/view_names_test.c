#include "format/function_identity.h"
#include "render/text_fit.h"
#include "unit.h"

static void check_name(const char *name, enum name_detail detail, const char *expected)
{
	scoped(buffer) struct buffer out = {0};

	name_append(&out, name, strlen(name), detail);
	assert_string_equal(buffer_get_string(&out), expected);
}

static void test_bare_name_omits_parameters_and_templates(void **state)
{
	static const char *const cases[][2] = {
		{"main", "main"},
		{"", ""},
		{"void std::vector<int, A<int> >::emplace<int&>(int&) const &&",
		 "std::vector::emplace"},
		{"std::pair<int, int> const* ns::find<3>(char (*)(int))", "ns::find"},
		{"(anonymous namespace)::pass::execute(function*)",
		 "(anonymous namespace)::pass::execute"},
		{"run(int)::{lambda(int)#1}::operator()(int) const",
		 "run::{lambda(int)#1}::operator()"},
		{"std::ostream& std::operator<< <char>(std::ostream&, char)", "std::operator<<"},
		{"Box<T>::operator->() const", "Box::operator->"},
		{"operator new[](unsigned long)", "operator new[]"},
		{"Text::operator char const*() const", "Text::operator char const*"},
		{"name[abi:cxx11](int)", "name"},
		{"std::enable_if<(1)>(2), int>::type f<int>(int)", "f"},
		{"decltype ({parm#1}->get()) get<T>(T)", "get"},
		{"<alloc::vec::Vec<T> as core::ops::Drop>::drop", "alloc::vec::Vec::drop"},
		{"core::iter::<impl core::Iterator for core::Range<A>>::next", "core::Range::next"},
		{"<&T as core::fmt::Debug>::fmt", "core::fmt::Debug::fmt"},
		{"<u64>::unchecked_add", "u64::unchecked_add"},
		{"<[T]>::sort", "<[T]>::sort"},
		{"<module>", "<module>"},
		{"core::mem::drop::<Vec<u8>>", "core::mem::drop"},
		{"net/http.(*conn).serve", "net/http.(*conn).serve"},
		{"outer.<locals>.inner", "outer.<locals>.inner"},
		{"JS:*fib /srv/app.js:3:13", "JS:*fib /srv/app.js:3:13"},
		{"broken<(", "broken"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		check_name(cases[i][0], NAME_BARE, cases[i][1]);
	check_name("void Box<int>::put<char>(char)", NAME_TEMPLATES, "Box<int>::put<char>");
}

static void test_clone_suffix_is_excluded_from_name_size(void **state)
{
	assert_int_equal(name_get_size_without_clone("work.cold"), 4);
	assert_int_equal(name_get_size_without_clone("work.constprop.0.isra.0"), 4);
	assert_int_equal(name_get_size_without_clone("work.llvm.123456"), 4);
	assert_int_equal(name_get_size_without_clone("work(int) [clone .part.0] [clone .cold]"), 9);
	assert_int_equal(name_get_size_without_clone("main.part"), 9);
	assert_int_equal(name_get_size_without_clone("main.coldStart"), 14);
	assert_int_equal(name_get_size_without_clone("libc.so.6+0x10"), 14);
}

static void check_functions(const char *list, size_t width, const char *expected)
{
	scoped(buffer) struct buffer out = {0};

	fit_functions(&out, list, false, NAME_FULL, width);
	assert_string_equal(buffer_get_string(&out), expected);
}

static void test_function_names_are_shortened_by_priority(void **state)
{
	const char *name = "llvm::Map<int>::lookup(int)";

	check_functions(name, 27, name);
	check_functions(name, 26, "llvm::Map<int>::lookup");
	check_functions(name, 21, "llvm::Map::lookup");
	check_functions(name, 16, "Map::lookup");
	check_functions(name, 10, "lookup");
	check_functions(name, 5, "loo..");
	check_functions("<geo::Point as core::ops::Drop>::drop", 12, "Point::drop");
	check_functions("geo::fetch::{{closure}}", 12, "fetch::{{c..");
	check_functions("_json.cpython-311.so+0x4fe0", 14, "_json..+0x4fe0");
	check_functions("a::b::first\na::b::last", 19, "b::first -> b::last");
	check_functions("first\nsecond\nthird\nlast", 28, "first -> .. -> third -> last");
	check_functions("first\nsecond\nthird\nlast", 12, ".. -> last");
}

static void test_wide_characters_take_two_columns(void **state)
{
	scoped(buffer) struct buffer out = {0};

	assert_int_equal(fit_measure_width("aé日", strlen("aé日")), 4);
	fit_keeping_start(&out, "日本語です", 7);
	fit_keeping_end(&out, "日本語です", 7);
	assert_string_equal(buffer_get_string(&out), "日本....です");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_bare_name_omits_parameters_and_templates),
		cmocka_unit_test(test_clone_suffix_is_excluded_from_name_size),
		cmocka_unit_test(test_function_names_are_shortened_by_priority),
		cmocka_unit_test(test_wide_characters_take_two_columns),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
