// Known call chains between Go and C. It is built as a program, and as a library that exports Run.
package main

// #cgo CFLAGS: -O2 -fomit-frame-pointer
// #cgo tls CFLAGS: -DWITH_TLS
// #include <time.h>
// void c_leaf(void);
// void c_calls_back(int depth);
// void c_starts_thread(int depth);
import "C"

import (
	"os"
	"strconv"
	"time"
)

var deadline time.Time

//go:noinline
func viaC() {
	for time.Now().Before(deadline) {
		C.c_leaf()
	}
}

//export goCallback
//go:noinline
func goCallback(depth C.int) {
	if depth > 0 {
		C.c_calls_back(depth - 1)
	} else if depth == 0 {
		viaC()
	}
}

//export Run
//go:noinline
func Run(milliseconds C.int) {
	deadline = time.Now().Add(time.Duration(milliseconds) * time.Millisecond)
	viaC()
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[2])
	deadline = time.Now().Add(time.Duration(milliseconds) * time.Millisecond)
	switch os.Args[1] {
	case "call":
		viaC()
	case "callback":
		C.c_calls_back(1)
	case "thread":
		C.c_starts_thread(0)
	case "threads":
		for C.clock() < C.clock_t(milliseconds)*C.CLOCKS_PER_SEC/1000 {
			C.c_starts_thread(-1)
		}
	}
}
