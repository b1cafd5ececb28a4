#include "source/bpf/ring.h"

#include <linux/bpf.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"

/* The kernel maps the data twice in a row, so no record wraps around. */
static size_t get_readable_size(const struct ring *ring)
{
	return getpagesize() + 2 * ring->size;
}

struct error *ring_init(struct ring *ring, int fd, size_t size)
{
	size_t page = getpagesize();

	*ring = (struct ring){.size = size};

	void *consumer = mmap(nullptr, page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (consumer == MAP_FAILED)
		return error_from_errno("cannot map a ring buffer");
	ring->consumed = consumer;

	void *producer =
		mmap(nullptr, get_readable_size(ring), PROT_READ, MAP_SHARED, fd, (off_t)page);

	if (producer == MAP_FAILED)
		return error_from_errno("cannot map a ring buffer");
	ring->produced = producer;
	ring->data = (const uint8_t *)producer + page;
	return nullptr;
}

void ring_deinit(struct ring *ring)
{
	if (ring->consumed)
		munmap(ring->consumed, getpagesize());
	if (ring->produced)
		munmap((void *)ring->produced, get_readable_size(ring));
}

const struct record_header *ring_peek(struct ring *ring)
{
	ring->is_blocked = false;
	while (*ring->consumed != __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE)) {
		const uint8_t *at = ring->data + (*ring->consumed & (ring->size - 1));
		uint32_t length = __atomic_load_n((const uint32_t *)at, __ATOMIC_ACQUIRE);

		ring->is_blocked = length & BPF_RINGBUF_BUSY_BIT;
		if (ring->is_blocked)
			break;
		ring->record_size = length & ~BPF_RINGBUF_DISCARD_BIT;
		if (!(length & BPF_RINGBUF_DISCARD_BIT))
			return (const void *)(at + BPF_RINGBUF_HDR_SZ);
		ring_consume(ring);
	}
	return nullptr;
}

void ring_consume(struct ring *ring)
{
	__atomic_store_n(ring->consumed,
			 *ring->consumed + roundup(BPF_RINGBUF_HDR_SZ + ring->record_size, 8),
			 __ATOMIC_RELEASE);
}
