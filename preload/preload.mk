# The library that `record --heap` preloads. It runs in other programs, so it has no sanitizer, and
# it uses only symbols that musl has too: musl's loader would fail on any other.

PRELOAD_SOURCES := $(wildcard preload/*.c)
PRELOAD_LIBRARY := $(BUILD)/libunspool-heap.so

$(PRELOAD_LIBRARY): $(PRELOAD_SOURCES) $(wildcard preload/*.h) bpf/abi/heap_interval.h \
		preload/preload.mk $(BUILD)/compile.command
	$(Q)$(CC) -std=gnu23 -D_GNU_SOURCE -Ibpf $(WARNINGS) $(STRICT) -O2 -g -shared -fPIC \
		-fvisibility=hidden -ftls-model=initial-exec -fno-builtin -fno-plt \
		-fasynchronous-unwind-tables -fno-stack-protector -U_FORTIFY_SOURCE -Wl,--as-needed,-z,relro,-z,now,-z,nodelete \
		-o $@ $(PRELOAD_SOURCES)

$(BUILD)/unspool: | $(PRELOAD_LIBRARY)
