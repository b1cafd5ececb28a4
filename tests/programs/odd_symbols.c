/* Symbols of every awkward kind. It is only looked at, never run. */
int __internal_name(int value);
int public_name(int value);

int __internal_name(int value)
{
	return value * 3;
}

__attribute__((weak, alias("__internal_name"))) int public_name(int value);
__attribute__((used, alias("__internal_name"))) static int a(int value);

static int (*pick(void))(int)
{
	return __internal_name;
}

__attribute__((visibility("hidden"), ifunc("pick"))) int chosen(int value);

__attribute__((noinline)) static int private_function(int value)
{
	return chosen(value) + 1;
}

int caller(int value);
int caller(int value)
{
	return private_function(value) + 1;
}

__asm__(".text\n"
	".globl outer, unsized\n"
	".type outer, %function\n"
	"outer: .fill 16\n"
	"label_inside: .fill 16\n"
	".type nested, %function\n"
	"nested: .fill 16\n"
	".size nested, 16\n"
	".fill 16\n"
	".size outer, 64\n"
	".fill 16\n"
	".type unsized, %function\n"
	"unsized: .fill 16\n"
	".type after_unsized, %function\n"
	"after_unsized: .fill 16\n"
	".size after_unsized, 16\n");
