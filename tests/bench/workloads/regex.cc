// A few seconds of work for a compiler.
#include <iostream>
#include <regex>
#include <string>

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;

	std::regex pattern(argv[1]);

	std::cout << std::regex_replace(std::string(argv[2]), pattern, "x") << '\n';
	return !std::regex_search(argv[2], pattern);
}
