# Go programs for the tests: Debian's Go, and a recent one from conda-forge if micromamba is there.

TEST_PACKAGES += golang-go

RECENT_GO_VERSION := 1.26
RECENT_GO := build/tools/go-$(RECENT_GO_VERSION)/bin/go
TEST_TOOLS += $(if $(shell command -v micromamba),$(RECENT_GO))

# Any version may be asked for, as in `make build/tools/go-1.22/bin/go`; the tests use all they find.
build/tools/go-%/bin/go:
	micromamba create -q -y -p $(CURDIR)/build/tools/go-$* --override-channels -c conda-forge \
		go-nocgo=$*
