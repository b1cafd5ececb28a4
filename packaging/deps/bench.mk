# The programs of tests/bench/whole.py. wall.py uses Redis too.
BENCH_PACKAGES += ripgrep redis-server redis-tools postgresql sqlite3 git ruby lua5.4 jq gawk libc6-dbg

# The peers and the workloads of record.py and features.py.
BENCH_PACKAGES += golang-go $(if $(shell command -v node),,nodejs)
SAMPLY := build/tools/samply
BENCH_TOOLS += $(SAMPLY)

$(SAMPLY):
	micromamba create -q -y -p $(abspath $@) -c conda-forge samply=0.13.1
