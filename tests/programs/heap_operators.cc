// Each form of new and delete. As a library, it is loaded by a program without a C++ runtime.
#include <cassert>
#include <cstdint>
#include <new>

constexpr std::size_t MIB = 1 << 20;

struct Plain {
	char bytes[MIB];
};

struct alignas(4096) Aligned {
	char bytes[MIB];
};

static void *volatile escaped;

template <typename Type> static Type *escape(Type *block)
{
	escaped = block;
	assert(reinterpret_cast<std::uintptr_t>(escaped) % alignof(Type) == 0);
	return block;
}

extern "C" {

// 8 MiB, all freed.
__attribute__((noipa)) void site_deleted()
{
	delete escape(new Plain);
	delete escape(new Aligned);
	delete escape(new (std::nothrow) Plain);
	delete escape(new (std::nothrow) Aligned);
	delete[] escape(new Plain[1]);
	delete[] escape(new Aligned[1]);
	delete[] escape(new (std::nothrow) Plain[1]);
	delete[] escape(new (std::nothrow) Aligned[1]);
}

// 3 MiB.
__attribute__((noipa)) void site_new()
{
	escape(new Plain);
	escape(new Aligned[2]);
}

// Debian's mimalloc aborts when new fails, so `includes_failure` is optional.
int run_operators(bool includes_failure)
{
	static int handler_call_count;
	volatile std::size_t huge = std::size_t(1) << 60;

	site_deleted();
	site_new();
	if (!includes_failure)
		return 0;
	assert(!escape(new (std::nothrow) char[huge]));
	std::set_new_handler([] {
		handler_call_count++;
		std::set_new_handler(nullptr);
	});
	try {
		escape(new char[huge]);
	} catch (const std::bad_alloc &) {
		return handler_call_count != 1;
	}
	return 2;
}
}

int main(int argc, char **)
{
	return run_operators(argc > 1);
}
