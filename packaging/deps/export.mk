# The outside readers that check what unspool exports.

# Node.js from elsewhere brings its own npm, and conflicts with Debian's.
TEST_PACKAGES += golang-go python3-protobuf chromium $(if $(shell command -v npm),,npm)

VIEWERS := build/tools/viewers
TEST_TOOLS += $(VIEWERS)/installed

$(VIEWERS)/installed: packaging/deps/export.mk
	npm install --silent --no-save --ignore-scripts --prefix $(VIEWERS) \
		speedscope@1.25.0 @firefox-devtools/profiler-cli@0.10.0
	touch $@

# OpenTelemetry's own schema. Without micromamba, the tests that use it are skipped.
OPENTELEMETRY := build/tools/opentelemetry-proto
TEST_TOOLS += $(if $(shell command -v micromamba),$(OPENTELEMETRY))

$(OPENTELEMETRY):
	micromamba create -q -y -p $(abspath $@) --no-deps -c conda-forge opentelemetry-proto=1.45.1
