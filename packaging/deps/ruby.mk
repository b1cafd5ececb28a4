# Each Ruby that unspool reads, and rbspy to compare with. Debian's is 3.1.

TEST_PACKAGES += ruby

CONDA_RUBIES := $(addprefix build/tools/ruby-,3.2 3.3 3.4 4.0)
RBSPY := build/tools/rbspy
TEST_TOOLS += $(if $(shell command -v micromamba),$(CONDA_RUBIES))
BENCH_TOOLS += $(if $(shell command -v micromamba),build/tools/ruby-3.4 $(RBSPY))

$(CONDA_RUBIES): build/tools/ruby-%:
	micromamba create -q -y -p $(abspath $@) --override-channels -c conda-forge ruby=$*

$(RBSPY):
	micromamba create -q -y -p $(abspath $@) --override-channels -c conda-forge rbspy
