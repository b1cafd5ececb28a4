/* A C extension that calls back into Python and burns time. One build serves every version
 * that has the GIL. */
#ifndef Py_GIL_DISABLED
#define Py_LIMITED_API 0x030a0000
#endif
#if __has_include(<Python.h>)
#include <Python.h>
#include <pthread.h>

#include "burn.h"

static KEPT void c_leaf(double seconds)
{
	burn(1000 * seconds);
}

static PyObject *c_burn(PyObject *module, PyObject *seconds)
{
	double duration = PyFloat_AsDouble(seconds);
	PyThreadState *released = PyEval_SaveThread();

	c_leaf(duration);
	PyEval_RestoreThread(released);
	Py_RETURN_NONE;
}

static PyObject *c_call(PyObject *module, PyObject *callback)
{
	return PyObject_CallNoArgs(callback);
}

static void *c_thread(void *callback)
{
	PyGILState_STATE state = PyGILState_Ensure();

	Py_XDECREF(PyObject_CallNoArgs(callback));
	PyGILState_Release(state);
	return NULL;
}

static PyObject *c_call_on_thread(PyObject *module, PyObject *callback)
{
	PyThreadState *released = PyEval_SaveThread();
	pthread_t thread;

	pthread_create(&thread, NULL, c_thread, callback);
	pthread_join(thread, NULL);
	PyEval_RestoreThread(released);
	Py_RETURN_NONE;
}

/* Without CFI or a frame pointer, and with a stack pointer that no analysis can follow. */
#ifdef __x86_64__
__asm__(".text\n.type c_opaque, @function\nc_opaque:\n"
	"push %rbx; push %rbp; xor %ebp, %ebp; mov %rsi, %rbx; sub %rbx, %rsp\n"
	"call PyObject_CallNoArgs@PLT\n"
	"add %rbx, %rsp; pop %rbp; pop %rbx; ret\n.size c_opaque, . - c_opaque");
__attribute__((visibility("hidden"))) PyObject *c_opaque(PyObject *callback, size_t gap);

static PyObject *c_call_opaquely(PyObject *module, PyObject *callback)
{
	return c_opaque(callback, 4104);
}
#endif

static PyMethodDef methods[] = {
	{"burn", c_burn, METH_O},
	{"call", c_call, METH_O},
	{"call_on_thread", c_call_on_thread, METH_O},
#ifdef __x86_64__
	{"call_opaquely", c_call_opaquely, METH_O},
#endif
	{0},
};

PyMODINIT_FUNC PyInit_python_extension(void)
{
	static PyModuleDef module = {PyModuleDef_HEAD_INIT, "python_extension",
				     .m_methods = methods};

	return PyModule_Create(&module);
}
#endif
