# Each CPython that unspool reads, and py-spy to compare with. Debian's is 3.11. Without
# micromamba, the tests of the others are skipped.

TEST_PACKAGES += python3-dev python3-greenlet
BENCH_PACKAGES += python3-dev python3-lib2to3

CONDA_PYTHONS := $(addprefix build/tools/python-,3.10 3.12 3.13 3.13t 3.14 3.14t 3.15)
PY_SPY := build/tools/py-spy
TEST_TOOLS += $(if $(shell command -v micromamba),$(CONDA_PYTHONS))
BENCH_TOOLS += $(if $(shell command -v micromamba),$(CONDA_PYTHONS) $(PY_SPY))

$(CONDA_PYTHONS): build/tools/python-%:
	micromamba create -q -y -p $(abspath $@) -c conda-forge \
		$(if $(filter %t,$*),python-freethreading=$(*:t=),python=$*)

$(PY_SPY):
	micromamba create -q -y -p $(abspath $@) -c conda-forge py-spy=0.4.2
