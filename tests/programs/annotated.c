/*
 * Switches activity every millisecond, for argv[1] seconds of CPU. Built with -DLIBRARY it is a
 * library, loaded from the path in argv[2], that runs the activity "indexing".
 */
#include <dlfcn.h>

#include "burn.h"
#include "unspool/annotate.h"

static KEPT void spin(double ms)
{
	burn(ms);
}

#ifdef LIBRARY
void index_documents(void);

KEPT void index_documents(void)
{
	unspool_begin(UNSPOOL_ACTIVITY("indexing"));
	spin(1);
	unspool_end(UNSPOOL_ACTIVITY("indexing"));
}
#else
static KEPT void compact(void)
{
	unspool_begin(UNSPOOL_ACTIVITY("compaction"));
	spin(1);
	unspool_end(UNSPOOL_ACTIVITY("compaction"));
}

static KEPT void flush_and_compact(void)
{
	unspool_activity flush = unspool_activity_named("flush \x1b[2J<b>");

	unspool_begin(flush);
	compact();
	unspool_end(flush);
}

static KEPT void run_unannotated(void)
{
	spin(1);
	__asm__ volatile("");
}

static KEPT void load_configuration(void)
{
	unspool_set_phase(UNSPOOL_PHASE_STARTUP);
	spin(100);
	unspool_set_phase(UNSPOOL_PHASE_RUNNING);
}

int main(int argc, char **argv)
{
	void *library = argc > 2 ? dlopen(argv[2], RTLD_NOW) : NULL;
	void (*index_documents)(void) =
		library ? (void (*)(void))dlsym(library, "index_documents") : NULL;
	double seconds = argc > 1 ? strtod(argv[1], NULL) : 0;

	load_configuration();
	puts("running");
	fflush(stdout);
	while (thread_ms() < 1000 * seconds) {
		compact();
		run_unannotated();
		flush_and_compact();
		if (index_documents)
			index_documents();
	}
	return argc > 2 && !index_documents;
}
#endif
