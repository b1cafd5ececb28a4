// Runs each function under known pprof labels. The argument is the length of each in milliseconds.
package main

import (
	"context"
	"os"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

var duration time.Duration

//go:noinline
func spin() {
	var done int32
	time.AfterFunc(duration, func() { atomic.StoreInt32(&done, 1) })
	for atomic.LoadInt32(&done) == 0 {
	}
}

//go:noinline
func outer() { spin() }

//go:noinline
func nested() { spin() }

//go:noinline
func inherited(done chan bool) {
	spin()
	close(done)
}

//go:noinline
func unlabeled() { spin() }

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	duration = time.Duration(milliseconds) * time.Millisecond
	for i := 0; i < 10; i++ {
		runAll()
	}
}

func runAll() {
	pprof.Do(context.Background(), pprof.Labels("tenant", "größe"), func(ctx context.Context) {
		outer()
		labels := pprof.Labels("route", "/a", "long", strings.Repeat("x", 1000))
		pprof.Do(ctx, labels, func(context.Context) {
			nested()
			done := make(chan bool)
			go inherited(done)
			<-done
		})
	})
	unlabeled()
}
