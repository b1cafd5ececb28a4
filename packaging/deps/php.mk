# Each PHP that unspool reads and that is packaged: Debian 12's 8.2, Debian 13's 8.4, and
# conda-forge's 8.5. Without micromamba, the tests of 8.5 are skipped.

TEST_PACKAGES += php8.2-cli php8.2-fpm php8.2-opcache

CONDA_PHP := build/tools/php-8.5
TRIXIE_PHP := build/tools/php-8.4
TEST_TOOLS += $(TRIXIE_PHP)/unpacked $(if $(shell command -v micromamba),$(CONDA_PHP))

$(CONDA_PHP):
	micromamba create -q -y -p $(abspath $@) --override-channels -c conda-forge php=8.5

# Options that give apt the packages of Debian 13, as on a machine with nothing installed.
TRIXIE_APT = -qq -oAPT::Sandbox::User=root -oDir::State::status=/dev/null \
	-oDir::Etc::sourceparts=/dev/null -oDir::Etc::sourcelist=$(abspath $(@D))/apt/sources.list \
	-oDir::State=$(abspath $(@D))/apt -oDir::Cache=$(abspath $(@D))/apt

# The tests run it with its own dynamic linker and libraries.
$(TRIXIE_PHP)/unpacked:
	$(Q)rm -rf $(@D) && mkdir -p $(@D)/apt/lists/partial $(@D)/apt/archives/partial
	$(Q)echo 'deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]' \
		'http://deb.debian.org/debian trixie main' >$(@D)/apt/sources.list
	$(Q)apt-get $(TRIXIE_APT) update
	$(Q)apt-get $(TRIXIE_APT) install -y --download-only --no-install-recommends php8.4-cli
	$(Q)for package in $(@D)/apt/archives/*.deb; do dpkg-deb -x $$package $(@D) || exit; done
	$(Q)rm -rf $(@D)/apt
	$(Q)touch $@
