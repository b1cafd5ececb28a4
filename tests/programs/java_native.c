/* The native method of JavaCases.java. It calls back into Java. */
#include <jni.h>

__attribute__((noinline)) static jlong call_back(JNIEnv *env, jclass class)
{
	return (*env)->CallStaticLongMethod(env, class,
					    (*env)->GetStaticMethodID(env, class, "inner", "()J"));
}

JNIEXPORT jlong JNICALL Java_JavaCases_callNative(JNIEnv *env, jclass class)
{
	return call_back(env, class) + 1;
}
