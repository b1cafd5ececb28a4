# The allocators that the preloaded library is tested over.
TEST_PACKAGES += libjemalloc2 libtcmalloc-minimal4 libmimalloc2.0

# The peer and the programs of tests/bench/heap.py.
BENCH_PACKAGES += heaptrack python3-numpy
