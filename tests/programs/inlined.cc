// Spends its time in deeply inlined library and local code, for as many rounds as it is told.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <numeric>
#include <string>
#include <unordered_map>
#include <vector>
#ifdef WITH_REGEX
#include <regex>
#endif

namespace
{
struct Mixer {
	unsigned state;
	unsigned next()
	{
		state = state * 1664525 + 1013904223;
		return state >> 8;
	}
};
} // namespace

static size_t sort_numbers(Mixer &mixer)
{
	std::vector<unsigned> numbers(4000);

	std::generate(numbers.begin(), numbers.end(), [&] { return mixer.next(); });
	std::sort(numbers.begin(), numbers.end(), [](auto a, auto b) { return a % 977 < b % 977; });
	std::stable_sort(numbers.begin(), numbers.end(), std::greater<>());
	return std::accumulate(numbers.begin(), numbers.end(), size_t{0});
}

static size_t count_words(Mixer &mixer)
{
	std::unordered_map<std::string, std::vector<int>> places;
	std::map<std::string, size_t> counts;

	for (int i = 0; i < 2000; i++)
		places["word" + std::to_string(mixer.next() % 500)].push_back(i);
	for (const auto &[word, list] : places)
		counts[word] += list.size();
	return counts.size();
}

#ifdef WITH_REGEX
static size_t match(Mixer &mixer)
{
	std::regex pattern("([a-z]+)-(\\d{2,})(x|y)*$");
	size_t found = 0;

	for (int i = 0; i < 100; i++)
		found += std::regex_search("some item-" + std::to_string(mixer.next()), pattern);
	return found;
}
#endif

int main(int argc, char **argv)
{
	Mixer mixer{1};
	size_t total = 0;

	for (long round = argc > 1 ? strtol(argv[1], nullptr, 10) : 1; round > 0; round--) {
		total += sort_numbers(mixer) + count_words(mixer);
#ifdef WITH_REGEX
		total += match(mixer);
#endif
	}
	printf("%zu\n", total);
}
