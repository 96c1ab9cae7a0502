// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package ringclassifier

import (
	"math"
	"math/rand/v2"
	"time"
)

// trace gives MiB by the age of a process, in hours.
type trace func(hours float64) float64

// kind is a family of synthetic traces. Sizes are in MiB, and times in hours.
type kind struct {
	name string
	draw func(r *rand.Rand) trace
	// within is the time in which a leak should be suspected. It is zero for a healthy trace.
	within time.Duration
}

func between(r *rand.Rand, least, most float64) float64 { return least + (most-least)*r.Float64() }

// upTo draws the greatest value itself one time in four, as that is the hardest case.
func upTo(r *rand.Rand, least, most float64) float64 {
	return min(between(r, least, most+(most-least)/3), most)
}

func sawtooth(r *rand.Rand, height, period float64) trace {
	phase := r.Float64()
	return func(hours float64) float64 {
		_, part := math.Modf(hours/period + phase)
		return height * part
	}
}

// warmUp is a ramp or a curve that flattens.
func warmUp(r *rand.Rand, height, length float64) trace {
	if r.IntN(2) == 0 {
		return func(hours float64) float64 { return height * min(hours/length, 1) }
	}
	return func(hours float64) float64 { return height * (1 - math.Exp(-4*min(hours/length, 1))) }
}

func cycle(r *rand.Rand, height, period float64) trace {
	phase := r.Float64()
	return func(hours float64) float64 { return height / 2 * (1 + math.Sin(2*math.Pi*(hours/period+phase))) }
}

func step(r *rand.Rand, height float64) trace {
	at := between(r, 0, 14*24)
	return func(hours float64) float64 {
		if hours < at {
			return 0
		}
		return height
	}
}

func noise(r *rand.Rand, height float64) trace {
	return func(float64) float64 { return height * r.Float64() }
}

// walk wanders by about perDay in a day. It must be called with rising hours.
func walk(r *rand.Rand, perDay float64) trace {
	level, last := 10*perDay, 0.0
	return func(hours float64) float64 {
		level = math.Abs(level + r.NormFloat64()*perDay*math.Sqrt((hours-last)/24))
		last = hours
		return level
	}
}

func leak(perHour float64) trace { return func(hours float64) float64 { return perHour * hours } }

func sumOf(traces ...trace) trace {
	return func(hours float64) (sum float64) {
		for _, t := range traces {
			sum += t(hours)
		}
		return sum
	}
}

func drawSawtooth(r *rand.Rand) trace { return sawtooth(r, upTo(r, 10, 500), upTo(r, 0.02, 6)) }
func drawWarmUp(r *rand.Rand) trace   { return warmUp(r, upTo(r, 50, 2048), upTo(r, 0.02, 0.5)) }
func drawCycle(r *rand.Rand) trace    { return cycle(r, upTo(r, 20, 1024), 24) }
func drawStep(r *rand.Rand) trace     { return step(r, upTo(r, 20, 2048)) }
func drawNoise(r *rand.Rand) trace    { return noise(r, upTo(r, 1, 50)) }

// healthy holds the kinds of which at most 1% may ever be suspected.
var healthy = []kind{
	{name: "sawtooth up to 500 MiB and 6 h", draw: drawSawtooth},
	{name: "warm-up of up to 2 GiB within 30 min", draw: drawWarmUp},
	{name: "daily cycle up to 1 GiB", draw: drawCycle},
	{name: "one step up to 2 GiB", draw: drawStep},
	{name: "noise up to 50 MiB", draw: drawNoise},
}

// leaking holds the kinds that must all be suspected in time.
var leaking = []kind{
	{"1 GiB an hour", func(r *rand.Rand) trace { return sumOf(leak(1024), drawNoise(r)) }, time.Hour},
	{"100 MiB a day under a 200 MiB sawtooth of up to 6 h", func(r *rand.Rand) trace {
		return sumOf(leak(100.0/24), sawtooth(r, 200, upTo(r, 0.02, 6)))
	}, 7 * day},
}
