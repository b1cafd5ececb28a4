// Known call chains in pure Go. The arguments are a case and its length in milliseconds.
package main

import (
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

var (
	done int32
	sink uint64
)

func running() bool { return atomic.LoadInt32(&done) == 0 }

//go:noinline
func leaf(x uint64) uint64 {
	for i := 0; i < 20000; i++ {
		x = x*6364136223846793005 + 1
	}
	return x
}

func inlined() {
	sink += leaf(sink) // line of the inner call
}

//go:noinline
func plain() {
	inlined() // line of the outer call
}

//go:noinline
func recurse(depth int, bottom func()) {
	var pad [16]uint64
	if depth == 0 {
		bottom()
		return
	}
	pad[depth%16] = sink
	recurse(depth-1, bottom)
	sink += pad[sink%16]
}

//go:noinline
func clock() { sink += uint64(time.Since(time.Now())) }

//go:noinline
func callers() {
	var pcs [32]uintptr
	sink += uint64(runtime.Callers(0, pcs[:]))
}

// Asks for one frame, so that little is done on the system stack.
//
//go:noinline
func switches() {
	var pcs [1]uintptr
	sink += uint64(runtime.Callers(0, pcs[:]))
}

//go:noinline
func growing(finished chan bool) {
	recurse(500, func() {})
	finished <- true
}

//go:noinline
func grow() {
	finished := make(chan bool)
	go growing(finished)
	<-finished
}

//go:noinline
func signalSelf() { syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGURG) }

//go:noinline
func load(from *uint64) uint64 { return *from }

//go:noinline
func fault() {
	defer func() {
		recover()
		plain()
	}()
	sink += load(nil)
}

//go:noinline
func repeat(work func()) {
	for running() {
		work()
	}
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[2])
	time.AfterFunc(time.Duration(milliseconds)*time.Millisecond, func() {
		atomic.StoreInt32(&done, 1)
	})
	if os.Args[1] == "signal" {
		runtime.LockOSThread() // or it might signal the thread that it has just left
	}
	switch os.Args[1] {
	case "deep":
		recurse(3000, func() { repeat(plain) })
	default:
		repeat(map[string]func(){
			"plain": plain, "clock": clock, "callers": callers, "grow": grow,
			"signal": signalSelf, "fault": fault, "switches": switches,
		}[os.Args[1]])
	}
}
