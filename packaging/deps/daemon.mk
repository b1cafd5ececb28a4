# libcurl is loaded at run time, and only for --push: the build needs just its headers.
BUILD_PACKAGES += libcurl4-gnutls-dev
TEST_PACKAGES += openssl systemd python3-protobuf
