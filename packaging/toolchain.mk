# The compilers, and the checks that they are recent enough for C23.

CLANG ?= clang-22
CLANG_FORMAT ?= clang-format-22
CLANG_TIDY ?= clang-tidy-22
LLVM_NM ?= llvm-nm-22
BPFTOOL ?= PATH="$$PATH:/usr/sbin" bpftool

# Fails the recipe unless compiler $1, which variable $2 names, is recent enough.
check_compiler = printf '\#if __clang_major__ < 22 && (defined(__clang__) || __GNUC__ < 16)\n\#error\n\#endif\n' | \
	$1 -E - >/dev/null 2>&1 || { \
	echo "unspool needs $3, but $2=$1 is: $$($1 --version 2>&1 | head -n 1)"; \
	echo "On Debian 12 or 13, run: sudo make $2=clang-22 deps $(or $(filter-out deps,$(MAKECMDGOALS)),all)"; \
	exit 1; } >&2

# libbpf's generated loader has this many program slots. It counts every function of the object,
# loaded or not, and overflows without a check.
MAX_LOADER_FUNCTIONS := 32

# Fails the recipe if BPF object $1 has too many functions for the generated loader.
check_function_count = symbols=$$($(LLVM_NM) --defined-only $1) && \
	count=$$(echo "$$symbols" | grep -ci ' t ') && [ $$count -le $(MAX_LOADER_FUNCTIONS) ] || { \
	echo "$1: expected at most $(MAX_LOADER_FUNCTIONS) BPF functions, got $$count" >&2; exit 1; }
