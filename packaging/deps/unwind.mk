# Real arm64 code and CFI, to check the unwinder against on any host.
TEST_PACKAGES += libc6-arm64-cross
