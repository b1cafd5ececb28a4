# The runtimes whose generated code the tests profile.

# Node.js from elsewhere conflicts with Debian's.
TEST_PACKAGES += default-jdk-headless $(if $(shell command -v node),,nodejs)

LINT_PACKAGES += default-jdk-headless
# The compiler plugin's POM imports one from junit5.
BENCH_PACKAGES += default-jdk-headless maven libmaven-compiler-plugin-java \
	libmaven-resources-plugin-java junit5

# The other supported releases of Node. Without micromamba, their tests are skipped.
CONDA_NODES := $(addprefix build/tools/node-,20 22 24)
TEST_TOOLS += $(if $(shell command -v micromamba),$(CONDA_NODES))

$(CONDA_NODES): build/tools/node-%:
	micromamba create -q -y -p $(abspath $@) --override-channels -c conda-forge nodejs=$*
# Newer JDKs than Debian's. Without micromamba, their tests are skipped.
CONDA_JDKS := $(foreach version,21 25,build/tools/openjdk-$(version)/bin/java)
TEST_TOOLS += $(if $(shell command -v micromamba),$(CONDA_JDKS))

# Without a display, a JDK needs none of its package's dependencies.
build/tools/openjdk-%/bin/java:
	micromamba create -q -y -p $(CURDIR)/build/tools/openjdk-$* --override-channels -c conda-forge \
		--no-deps openjdk=$*
