package main

import (
	"slices"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// Cost is what some records took. CPU is that of the measured processes, user plus system.
type Cost struct {
	Records int64   `json:"records"`
	Seconds float64 `json:"seconds"`
	CPUS    float64 `json:"cpu_s"`
}

var started = time.Now()

// now is the time on the clock that planned sendings are stated in.
func now() time.Duration { return time.Since(started) }

func measure(pids []int, work func() int64) Cost {
	began, spent := now(), cpu(pids)
	records := work()
	return Cost{records, (now() - began).Seconds(), (cpu(pids) - spent).Seconds()}
}

// cpu reads each process's CPU clock, which unlike /proc counts nanoseconds.
func cpu(pids []int) (total time.Duration) {
	for _, pid := range pids {
		var spent syscall.Timespec
		clock := uintptr(^pid<<3 | 2)
		_, _, errno := syscall.Syscall(syscall.SYS_CLOCK_GETTIME, clock, uintptr(unsafe.Pointer(&spent)), 0)
		if errno != 0 {
			check(errno)
		}
		total += time.Duration(spent.Nano())
	}
	return total
}

// waits has, by a record's number, how long after its planned sending it arrived. It is nil unless
// the load has a fixed rate.
type waits []float32

func newWaits(spec Spec, numbers int64) waits {
	if spec.Rate == 0 {
		return nil
	}
	// Filled now, so that no page fault counts as the broker's.
	return slices.Repeat(waits{-1}, int(numbers))
}

func (w waits) note(number int64, planned time.Duration) {
	if w != nil {
		w[number] = float32((now() - planned).Seconds() * 1000)
	}
}

func (w waits) p99Ms(first, end int64) float64 {
	if w == nil {
		return 0
	}
	arrived := slices.DeleteFunc(slices.Clone(w[first:end]), func(ms float32) bool { return ms < 0 })
	if len(arrived) == 0 {
		return 0
	}
	slices.Sort(arrived)
	return float64(arrived[len(arrived)*99/100])
}

// numberSet is a set of records' numbers.
type numberSet []atomic.Uint64

func newNumberSet(numbers int64) numberSet { return make(numberSet, numbers/64+1) }

// add says whether the number is new.
func (s numberSet) add(number int64) bool {
	bit := uint64(1) << (number % 64)
	return s[number/64].Or(bit)&bit == 0
}
