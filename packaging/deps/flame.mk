# The flame graph page: browsers for its tests, and a formatter, linter and type checker for its sources.

BROWSER_PACKAGES := chromium chromium-driver firefox-esr fonts-dejavu-core python3-selenium
TEST_PACKAGES += $(BROWSER_PACKAGES)
BENCH_PACKAGES += $(BROWSER_PACKAGES)
CHECK_PACKAGES += python3-selenium
# Node.js from elsewhere brings its own npm, and conflicts with Debian's.
LINT_PACKAGES += $(if $(shell command -v npm),,npm)

# Debian has no geckodriver. Without micromamba, the tests in Firefox are skipped.
GECKODRIVER := build/tools/geckodriver/bin/geckodriver
TEST_TOOLS += $(if $(shell command -v micromamba),$(GECKODRIVER))
BENCH_TOOLS += $(GECKODRIVER)

$(GECKODRIVER):
	micromamba create -q -y -p $(CURDIR)/build/tools/geckodriver --override-channels -c conda-forge \
		geckodriver

TSC_VERSION := 7.1.2
TSC := build/tools/tsc-$(TSC_VERSION)/node_modules/.bin/tsc

$(TSC): | $(DEPS_FIRST)
	npm install --silent --no-save --ignore-scripts --prefix build/tools/tsc-$(TSC_VERSION) \
		typescript@$(TSC_VERSION)

BIOME_VERSION := 2.6.12
BIOME_DIRECTORY := build/tools/biome-$(BIOME_VERSION)
BIOME := $(BIOME_DIRECTORY)/node_modules/.bin/biome

$(BIOME): | $(DEPS_FIRST)
	npm install --silent --no-save --ignore-scripts --prefix $(BIOME_DIRECTORY) \
		@biomejs/biome@$(BIOME_VERSION)

.PHONY: lint-pages format-pages
lint-pages: $(BIOME) $(TSC)
	$(Q)$(TSC) --project user/render/flame
	$(Q)cd user/render/flame && $(CURDIR)/$(BIOME) ci --error-on-warnings

format-pages: $(BIOME)
	$(Q)cd user/render/flame && $(CURDIR)/$(BIOME) format --write
