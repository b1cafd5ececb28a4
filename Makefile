# Targets: all (default), deps, demo, install, uninstall, deb, test, test-vm, test-install, fuzz,
# bench, lint, format, clean. docs/install.md describes them.
# SANITIZE=1 builds with ASan and UBSan into build/sanitize. V=1 shows commands.

VERSION := 0.3.0
BUILD ?= $(if $(SANITIZE),build/sanitize,build)
# Nothing here may ask the tools about themselves: `deps` may not have installed them yet.
HOST_ARCH := $(shell uname -m)
ARCH ?= $(HOST_ARCH)
PYTHON ?= /usr/bin/python3
Q := $(if $(V),,@)

include packaging/toolchain.mk

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla \
	-Wno-unused-parameter -Wno-missing-field-initializers
SANITIZERS := $(if $(SANITIZE),-fsanitize=address$(shell echo ,)undefined -fno-sanitize-recover=all)
PREPROCESS := -std=gnu23 -D_GNU_SOURCE -DUNSPOOL_VERSION='"$(VERSION)"' -Iuser -Ibpf -Iinclude \
	-isystem $(BUILD)/generated $(CPPFLAGS)
COMPILE := $(CC) $(PREPROCESS) $(WARNINGS) $(SANITIZERS) -fstack-protector-strong -pthread -MD -MP \
	$(CFLAGS)
LINK := $(CC) $(SANITIZERS) -pthread -Wl,--as-needed,-z,relro,-z,now -static-libgcc $(CFLAGS) $(LDFLAGS)
LIBRARIES := -lbpf -ldw -lelf -lprotobuf-c -llzma -lzstd -lz -ldeflate -lmd -lZydis -lncursesw -ltinfo -lm
# libbpf's BPF_CORE_READ declares an uninitialized variable of the field's type, which may be const.
BPF_FLAGS := -target bpf -mcpu=v3 -O2 -g -std=gnu23 -Wall -Wextra -Wno-unused-parameter \
	-Wno-default-const-init-var-unsafe \
	-Iinclude -Ivmlinux -Ivmlinux/$(ARCH) -Ibpf -Ibpf/$(ARCH) \
	-idirafter /usr/include/$(HOST_ARCH)-linux-gnu
STRICT := $(if $(WERROR),-Werror)

SOURCES := $(sort $(wildcard user/*/*.c user/*/*/*.c))
PROTOS := $(wildcard protos/*.proto)
PROTO_SOURCES := $(PROTOS:protos/%.proto=$(BUILD)/generated/%.pb-c.c)
BPF_SOURCES := $(wildcard bpf/*.bpf.c)
BPF_OBJECTS := $(BPF_SOURCES:%.bpf.c=$(BUILD)/%.o)
SKELETONS := $(BPF_SOURCES:bpf/%.bpf.c=$(BUILD)/generated/%.skel.h)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(PROTO_SOURCES:.c=.o) $(BUILD)/demanglers.o
# What test programs link with: everything but the commands.
MODULES := $(filter-out $(BUILD)/user/cli/%,$(OBJECTS))

.DELETE_ON_ERROR:
.SECONDARY: $(BPF_OBJECTS) $(SKELETONS) $(PROTO_SOURCES)
MAKEFLAGS += --no-print-directory $(if $(filter 0,$(MAKELEVEL)),-j$(shell nproc))

ifneq ($(filter clean,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

.PHONY: all demo clean always
all: $(BUILD)/unspool

include packaging/demanglers.mk
include packaging/deps.mk
include preload/preload.mk
include packaging/install.mk
include tests/tests.mk

# These files change when their commands do, so that other flags or fewer sources cause a rebuild.
$(BUILD)/compile.command: export COMMAND := $(COMPILE)
$(BUILD)/bpf.command: export COMMAND := $(CLANG) $(BPF_FLAGS)
$(BUILD)/link.command: export COMMAND := $(LINK) $(OBJECTS) $(LIBRARIES)
$(BUILD)/compile.command: CHECK = $(call check_compiler,$(CC),CC,GCC 16 or clang 22)
$(BUILD)/bpf.command: CHECK = $(call check_compiler,$(CLANG),CLANG,clang 22 for its BPF programs)
$(addprefix $(BUILD)/,compile.command bpf.command link.command): always | $(DEPS_FIRST)
	$(Q)$(CHECK)
	$(Q)mkdir -p $(@D)
	$(Q)echo "$$COMMAND" | cmp -s - $@ || echo "$$COMMAND" >$@

$(BUILD)/unspool: $(OBJECTS) $(BUILD)/link.command
	$(Q)$(LINK) -o $@ $(OBJECTS) $(LIBRARIES)

$(BUILD)/%.o: %.c $(BUILD)/compile.command | $(PROTO_SOURCES) $(SKELETONS)
	$(Q)mkdir -p $(@D)
	$(Q)$(COMPILE) $(STRICT) -c -o $@ $<

# Views embed their pages with .incbin, which the compiler's dependency lists miss.
$(filter $(BUILD)/user/render/%,$(OBJECTS)): $(wildcard $(addprefix user/render/*/*.,html css js))

$(BUILD)/generated/%.pb-c.o: $(BUILD)/generated/%.pb-c.c $(BUILD)/compile.command | $(PROTO_SOURCES)
	$(Q)$(COMPILE) $(STRICT) -c -o $@ $<

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: protos/%.proto | $(DEPS_FIRST)
	$(Q)mkdir -p $(@D)
	$(Q)protoc -Iprotos --c_out=$(@D) $<

# Linking drops the DWARF and keeps the BTF. Only the core object uses the generated loader.
$(BUILD)/bpf/%.o: bpf/%.bpf.c $(BUILD)/bpf.command | $(DEPS_FIRST)
	$(Q)mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_FLAGS) $(STRICT) -MD -MP -MT $@ -MF $(@:.o=.d) -c -o $@.unlinked $<
	$(Q)$(BPFTOOL) gen object $@ $@.unlinked
	$(if $(filter core,$*),$(Q)$(call check_function_count,$@))

$(BUILD)/generated/%.skel.h: $(BUILD)/bpf/%.o
	$(Q)mkdir -p $(@D)
	$(Q)$(BPFTOOL) gen skeleton $< name $*_bpf >$@

# Under sudo, what was made goes to the user, who can then read the trace and build again.
demo: $(BUILD)/unspool
	$(BUILD)/unspool record -- g++ -O2 -c tests/bench/workloads/regex.cc -o /dev/null
	$(BUILD)/unspool report -n 15
	$(if $(SUDO_UID),$(Q)chown -hR $(SUDO_UID):$(SUDO_GID) $(BUILD) unspool.pftrace)

clean:
	rm -rf build

-include $(wildcard $(OBJECTS:.o=.d) $(BPF_OBJECTS:.o=.d) $(BUILD)/tests/*/*.d)
