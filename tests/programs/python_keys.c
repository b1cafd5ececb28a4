/* Exits with 0 if the C library keeps a thread's pthread_setspecific() values where BPF looks. */
#include <pthread.h>
#include <stdint.h>

/* musl-gcc wraps Debian's own GCC, which predates C23. */
#if __STDC_VERSION__ < 202311L
#define nullptr NULL
#endif

#include "abi/python_layout.h"

static void *look(void *value)
{
	char *thread_pointer = __builtin_thread_pointer();
	pthread_key_t key;

	pthread_key_create(&key, NULL);
	pthread_setspecific(key, value);
#ifdef __GLIBC__
	void **keys = (void **)(thread_pointer + GLIBC_KEYS_OFFSET);
#else
	void **keys = *(void ***)(thread_pointer + MUSL_KEYS_OFFSET);
#endif
	if ((uintptr_t)thread_pointer - (uintptr_t)pthread_self() >= PYTHON_THREAD_ID_MAX_DISTANCE)
		return NULL;
	for (int i = 0; i < PYTHON_KEY_WORDS; i++)
		if (keys[i] == value)
			return value;
	return NULL;
}

int main(void)
{
	static char first, second;
	pthread_t thread;
	void *found = NULL;

	pthread_create(&thread, NULL, look, &first);
	pthread_join(thread, &found);
	return !(found && look(&second));
}
