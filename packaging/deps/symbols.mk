# Names are checked against llvm-symbolizer, also for Rust.
TEST_PACKAGES += rustc libdebuginfod1
BENCH_PACKAGES += rustc llvm
