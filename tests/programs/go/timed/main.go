// Prints the durations of calls as tests/programs/timed_calls.c does. Each call grows its
// goroutine's stack and sleeps, so it can continue on another thread.
package main

import (
	"fmt"
	"sync"
	"time"
)

//go:noinline
func growStack(depth int) int {
	var padding [128]int
	padding[depth%128] = depth
	if depth == 0 {
		return 0
	}
	return growStack(depth-1) + padding[depth*7%128]
}

// Its frame exceeds a new goroutine's stack, so its prologue runs twice.
//
//go:noinline
func handle(index int) time.Duration {
	var padding [4096]int
	start := time.Now()
	padding[index] = growStack(200)
	time.Sleep(time.Duration(1000+20*index+padding[index+1]) * time.Microsecond)
	return time.Since(start)
}

func main() {
	var group sync.WaitGroup
	for worker := 0; worker < 4; worker++ {
		group.Add(1)
		go func(first int) {
			defer group.Done()
			for index := first; index < first+25; index++ {
				start := time.Now()
				inner := handle(index)
				fmt.Println("main.handle", int64(inner), int64(time.Since(start)))
			}
		}(25 * worker)
	}
	group.Wait()
}
