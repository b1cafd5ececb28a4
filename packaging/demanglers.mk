# The demanglers of libiberty and libc++abi, as one object that exports only their entry points.
# Its references to the allocator and to abort() are bound to user/symbol/guarded_call.c, so that
# a call can be abandoned without a leak.

LLVM_OBJCOPY ?= llvm-objcopy-22
# Debian's archives. A compiler that is installed elsewhere may have another libiberty.a.
SYSROOT := $(patsubst --sysroot=%,%,$(lastword $(filter --sysroot=%,$(CC) $(LDFLAGS))))
DEMANGLER_ARCHIVES ?= $(SYSROOT)/usr/lib/$(ARCH)-linux-gnu/libiberty.a \
	$(SYSROOT)/usr/lib/llvm-22/lib/libc++abi.a
DEMANGLER_ENTRY_POINTS := cplus_demangle_v3_callback rust_demangle_callback __cxa_demangle

# Always GNU ld: mold, which LDFLAGS may select, has no --force-group-allocation.
$(BUILD)/demanglers.o: packaging/demanglers.mk $(wildcard $(DEMANGLER_ARCHIVES)) \
		$(BUILD)/compile.command
	$(Q)$(CC) $(LDFLAGS) -fuse-ld=bfd -r -nostdlib -Wl,--force-group-allocation,--gc-sections \
		$(DEMANGLER_ENTRY_POINTS:%=-Wl,-u,%) -o $@ $(DEMANGLER_ARCHIVES)
	$(Q)$(LLVM_OBJCOPY) $(DEMANGLER_ENTRY_POINTS:%=--keep-global-symbol=%) \
		$(foreach name,malloc realloc free abort,--redefine-sym=$(name)=guarded_$(name)) $@
