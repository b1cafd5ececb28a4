/* A Ruby extension without Ruby's headers, so that one build serves every version. */
#include <stdint.h>

typedef uintptr_t VALUE;

VALUE rb_define_module(const char *name);
void rb_define_singleton_method(VALUE object, const char *name, VALUE (*function)(VALUE, VALUE),
				int argument_count);
VALUE rb_yield(VALUE value);
void *rb_thread_call_without_gvl(void *(*function)(void *), void *argument, void *unblock,
				 void *unblock_argument);
void Init_extension(void);

static volatile uintptr_t sink;

__attribute__((noipa)) static void *extension_spin(void *count)
{
	for (uintptr_t i = 0; i < (uintptr_t)count; i++)
		sink += i;
	return nullptr;
}

/* `count` is a Fixnum, so its value is doubled. */
static VALUE extension_call_back(VALUE self, VALUE count)
{
	extension_spin((void *)count);
	sink = rb_yield(count);
	return self;
}

static VALUE extension_run_unlocked(VALUE self, VALUE count)
{
	rb_thread_call_without_gvl(extension_spin, (void *)count, nullptr, nullptr);
	return self;
}

void Init_extension(void)
{
	VALUE module = rb_define_module("Extension");

	rb_define_singleton_method(module, "call_back", extension_call_back, 1);
	rb_define_singleton_method(module, "run_unlocked", extension_run_unlocked, 1);
}
