// Functions whose symbols use the mangling grammar of C++20 and later.
#include <concepts>

#ifdef WITH_LIBRARY
#include <format>
#include <ranges>
#include <vector>

std::string format_odd_values(const std::vector<int> &values)
{
	auto is_odd = [](int value) { return value % 2; };

	return std::format("{}", values | std::views::filter(is_odd) | std::views::reverse);
}
#endif

struct Counter {
	int advance(this Counter &, int step)
	{
		return step;
	}
	template <class Self> int forward(this Self &&)
	{
		return 1;
	}
};

template <class T> struct Holder {
	int member()
		requires std::integral<T>
	{
		return 1;
	}
	friend int befriended(Holder)
		requires std::integral<T>
	{
		return 1;
	}
};

template <std::integral T> int with_concept(T)
{
	return 1;
}
template <class T>
	requires requires(T value) { value + 1; }
int with_clause(T)
{
	return 1;
}
template <class... T> int with_pack_index(T...[0])
{
	return 1;
}

int main()
{
	Counter counter;

	return counter.advance(1) + counter.forward() + Holder<int>().member() +
	       befriended(Holder<int>()) + with_concept(1) + with_clause(1) +
	       with_pack_index<int>(1) + []<std::integral T>(T value) { return value; }(1);
}
