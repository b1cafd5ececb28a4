/* Calls through every kind of PLT stub, without a C library. It is only looked at, never run. */
void first_import(void);
void second_import(void);
void address_taken(void);
void *call_imports(void);

void *call_imports(void)
{
	first_import();
	second_import();
	address_taken();
	return address_taken;
}
