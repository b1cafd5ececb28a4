# Tests, fuzzers, benchmarks and the checks of style.

REPLAY_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/replay/*_test.c))
REPLAY_TOOLS := $(addprefix $(BUILD)/tests/replay/,record_bpf record_ptrace replay)
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c)) $(REPLAY_TESTS)
# Programs that the end-to-end tests and the benchmarks run, linked with unspool's modules.
TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/tools/*.c tests/bench/*.c)) $(REPLAY_TOOLS)
FUZZERS := $(patsubst %.c,build/fuzz/%,$(wildcard tests/fuzz/*.c))

.PHONY: check test test-programs fuzzers fuzz bench lint format

$(UNIT_TESTS): $(BUILD)/%: $(BUILD)/%.o $(MODULES) $(BUILD)/link.command
	$(Q)$(LINK) -o $@ $(filter %.o,$^) $(LIBRARIES) -lcmocka

$(TOOLS): $(BUILD)/%: $(BUILD)/%.o $(MODULES) $(BUILD)/link.command
	$(Q)$(LINK) -o $@ $(filter %.o,$^) $(LIBRARIES)

# Replay data holds stack bytes, so the product never links the code that writes it.
$(REPLAY_TESTS) $(REPLAY_TOOLS): $(addprefix $(BUILD)/tests/replay/,replay_data.o replay_source.o)
$(REPLAY_TESTS): $(BUILD)/tests/replay/pipeline_fixture.o

$(FUZZERS): %: %.o $(MODULES) $(BUILD)/link.command
	$(Q)$(LINK) -fsanitize=fuzzer -o $@ $(filter %.o,$^) $(LIBRARIES)

test-programs: $(BUILD)/unspool $(UNIT_TESTS) $(TOOLS)

fuzzers: | $(DEPS_FIRST)
	$(Q)$(MAKE) BUILD=build/fuzz SANITIZE=1 CC=$(CLANG) CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' \
		$(FUZZERS)

# TARGETS=cfi runs only that one.
FUZZ_SECONDS ?= 600

fuzz: fuzzers $(BUILD)/tests/tools/make_trace
	$(PYTHON) -m pytest --build=$(BUILD) --fuzz-seconds=$(FUZZ_SECONDS) -s \
		$(or $(TARGETS:%='tests/fuzz/test_fuzzers.py::test_fuzzer[%]'),tests/fuzz)

check: test-programs
	$(PYTHON) -m pytest --build=$(BUILD) -n auto -m 'not records and not slow' $(PYTEST_FLAGS)

# Tests that record run alone, because they measure shares of CPU time. Status 5 means that
# PYTEST_FLAGS selected none of a group.
run_tests = $(PYTHON) -m pytest --build=build --build=build/sanitize $1 $(PYTEST_FLAGS) \
	$(if $(PYTEST_FLAGS),|| [ $$? = 5 ])

test: test-programs
	$(Q)$(MAKE) SANITIZE=1 test-programs
	$(Q)$(MAKE) fuzzers
	$(call run_tests,-n auto -m 'not records')
	$(call run_tests,-m records)

# Each is a script that can be run. BENCHMARKS=record runs one; all run even if one fails.
BENCHMARKS ?= $(basename $(notdir $(shell grep -l __main__ tests/bench/*.py)))

bench: $(BUILD)/unspool $(TOOLS)
	$(BUILD)/tests/bench/unwind_speed
	$(Q)failed=; for name in $(BENCHMARKS); do \
		printf '\n== %s\n' $$name; \
		$(PYTHON) -u tests/bench/$$name.py $$([ $$name = names ] || echo $(BUILD)) || \
			failed="$$failed $$name"; \
	done; [ -z "$$failed" ] || { echo "failed:$$failed"; exit 1; }

C_FILES = $(shell find bpf include preload tests user vmlinux -name '*.[ch]' -o -name '*.cc')

# Debian 12 has no ruff. RUFF=ruff uses one of your own.
RUFF_VERSION := 0.16.9
FETCHED_RUFF := build/tools/ruff-$(RUFF_VERSION)/bin/ruff
RUFF ?= $(FETCHED_RUFF)

$(FETCHED_RUFF):
	micromamba create -q -y -p $(abspath $(@D)/..) --no-deps -c conda-forge ruff=$(RUFF_VERSION)

format lint: | $(filter $(FETCHED_RUFF),$(RUFF)) $(DEPS_FIRST)

format:
	$(Q)$(CLANG_FORMAT) -i $(C_FILES)
	$(RUFF) format -q

TIDY_TARGETS := $(addprefix tidy/,$(SOURCES) $(BPF_SOURCES) $(PRELOAD_SOURCES) \
	$(wildcard tests/*/*.c))

tidy/bpf/%: | $(DEPS_FIRST)
	$(Q)$(CLANG_TIDY) --quiet bpf/$* -- $(BPF_FLAGS) -fno-caret-diagnostics

tidy/tests/programs/java_native.c: PREPROCESS += \
	$(addprefix -isystem /usr/lib/jvm/default-java/,include include/linux)

tidy/%: | $(PROTO_SOURCES) $(SKELETONS)
	$(Q)$(CLANG_TIDY) --quiet $* -- $(PREPROCESS) -fno-caret-diagnostics

lint: $(TIDY_TARGETS) lint-pages
	$(Q)$(CLANG_FORMAT) --dry-run --Werror $(C_FILES)
	$(RUFF) format --check -q
	$(RUFF) check -q
	$(MAKE) BUILD=build/strict WERROR=1 test-programs

# Needs Perfetto's trace_processor_shell on PATH.
.PHONY: update-perfetto-results
update-perfetto-results: test-programs
	echo '{}' >tests/perfetto_results.json
	UPDATE_PERFETTO_RESULTS=1 $(PYTHON) -m pytest -k perfetto tests/formats
