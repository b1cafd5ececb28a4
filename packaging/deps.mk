# What a fresh Debian 12 needs. `make deps GOAL` installs only what that goal uses.

BUILD_PACKAGES := gcc clang-22 llvm-22 bpftool protobuf-compiler protobuf-c-compiler libc6-dev libbpf-dev \
	libdw-dev libelf-dev libprotobuf-c-dev libiberty-dev libc++abi-22-dev liblzma-dev libzstd-dev zlib1g-dev \
	libdeflate-dev libmd-dev libzydis-dev libncurses-dev libxxhash-dev uthash-dev libdebuginfod-dev systemtap-sdt-dev
DEMO_PACKAGES := g++
DEB_PACKAGES := dpkg-dev
FUZZ_PACKAGES := g++ rustc python3-pytest libclang-rt-22-dev lld-22
CHECK_PACKAGES := libcmocka-dev python3-pytest python3-pytest-xdist python3-protobuf golang-go lld-22
TEST_PACKAGES := $(DEB_PACKAGES) $(FUZZ_PACKAGES) $(CHECK_PACKAGES) mold musl-tools gcc-multilib \
	libc6-dbg dwz xz-utils sudo procps tmux util-linux mount groff-base bash-completion zsh linux-perf
LINT_PACKAGES := clang-format-22 clang-tidy-22 libcmocka-dev
BENCH_PACKAGES := g++ linux-perf python3-pytest xz-utils

# The build runs in parallel, so its first steps wait for `deps` when that is asked for.
DEPS_FIRST := $(filter deps,$(MAKECMDGOALS))

# The outside readers and runtimes that tests and benchmarks use. They add Debian's packages to the
# lists above, and whatever is fetched into build/ to TEST_TOOLS and BENCH_TOOLS.
include $(wildcard packaging/deps/*.mk)

GOALS := $(or $(filter-out deps,$(MAKECMDGOALS)),demo test lint bench)
# $2 if one of $1 is a goal.
for_goals = $(if $(filter $1,$(GOALS)),$2)
PACKAGES := $(BUILD_PACKAGES) $(call for_goals,demo,$(DEMO_PACKAGES)) \
	$(call for_goals,deb,$(DEB_PACKAGES)) $(call for_goals,test test-vm,$(TEST_PACKAGES)) \
	$(call for_goals,check test-programs,$(CHECK_PACKAGES)) \
	$(call for_goals,fuzz fuzzers,$(FUZZ_PACKAGES)) \
	$(call for_goals,lint format,$(LINT_PACKAGES)) $(call for_goals,bench,$(BENCH_PACKAGES)) \
	$(call for_goals,test-install,debootstrap git)
FETCHED := $(sort $(call for_goals,test test-vm,$(TEST_TOOLS)) $(call for_goals,bench,$(BENCH_TOOLS)))

# One at a time: the package managers lock their caches.
.PHONY: deps
deps:
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(sort $(PACKAGES))
	$(if $(FETCHED),$(MAKE) -j1 $(FETCHED))
