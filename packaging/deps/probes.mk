# sys/sdt.h, for programs with USDT probes.
TEST_PACKAGES += systemtap-sdt-dev
