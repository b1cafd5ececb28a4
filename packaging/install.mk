# Installing, and the Debian package.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
ZSHDIR ?= $(DATADIR)/zsh/site-functions
# unspool looks for the library relative to its own file.
PRELOAD_DIRECTORY := $(dir $(BINDIR:/=))lib/unspool

# Calls $1 with the mode, the source and the destination of each installed file.
define for_each_installed
	$(call $1,755,$(BUILD)/unspool,$(BINDIR)/unspool)
	$(call $1,644,$(PRELOAD_LIBRARY),$(PRELOAD_DIRECTORY)/libunspool-heap.so)
	$(call $1,644,include/unspool/annotate.h,$(INCLUDEDIR)/unspool/annotate.h)
	$(call $1,644,include/unspool/annotation_state.h,$(INCLUDEDIR)/unspool/annotation_state.h)
	$(call $1,644,$(BUILD)/unspool.1,$(DATADIR)/man/man1/unspool.1)
	$(call $1,644,packaging/completion.bash,$(DATADIR)/bash-completion/completions/unspool)
	$(call $1,644,packaging/completion.zsh,$(ZSHDIR)/_unspool)
	$(call $1,644,packaging/unspool.service,$(UNITDIR)/unspool.service)
endef
install_file = $(Q)install -D -m $1 $2 "$(DESTDIR)$3"
remove_file = $(Q)rm -f "$(DESTDIR)$3"

.PHONY: install uninstall deb test-install

$(BUILD)/unspool.1: packaging/unspool.1.in packaging/manual.awk $(BUILD)/unspool
	$(Q)awk -v program=$(BUILD)/unspool -v version=$(VERSION) -f packaging/manual.awk $< >$@

install: $(BUILD)/unspool $(BUILD)/unspool.1
	$(call for_each_installed,install_file)
	$(Q)sed -i 's|=/usr/bin/unspool|=$(BINDIR)/unspool|' "$(DESTDIR)$(UNITDIR)/unspool.service"

uninstall:
	$(call for_each_installed,remove_file)
	$(Q)for directory in "$(DESTDIR)$(INCLUDEDIR)/unspool" "$(DESTDIR)$(PRELOAD_DIRECTORY)"; do \
		[ ! -d "$$directory" ] || rmdir --ignore-fail-on-non-empty "$$directory"; \
	done

DEB_DIRECTORY ?= $(BUILD)
DEB_STAGE := $(BUILD)/deb

deb: $(BUILD)/unspool $(BUILD)/unspool.1
	$(Q)rm -rf $(DEB_STAGE)
	$(Q)$(MAKE) --old-file=$(BUILD)/unspool install DESTDIR=$(DEB_STAGE)/debian/unspool PREFIX=/usr \
		ZSHDIR=/usr/share/zsh/vendor-completions
	$(Q)sh packaging/deb/build.sh $(VERSION) $(DEB_STAGE) $(DEB_DIRECTORY)

# Debian 12 and 13. MIRROR is an archive to use in place of debootstrap's own.
SUITES ?= bookworm trixie

test-install: $(addprefix test-install/,$(SUITES))

test-install/%: | $(DEPS_FIRST)
	sh packaging/check-clean-root.sh $* $(MIRROR)
