# A real program for tests/bench/node.py. Later releases of the compiler are not JavaScript.
TYPESCRIPT := build/tools/typescript/node_modules/typescript
BENCH_TOOLS += $(TYPESCRIPT) $(if $(shell command -v micromamba),$(addprefix build/tools/node-,20 22 24))

$(TYPESCRIPT):
	npm install --silent --no-save --ignore-scripts --prefix build/tools/typescript typescript@5.9.3
