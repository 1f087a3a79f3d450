// Package draw makes the choices of a seed.
package draw

import "math/rand/v2"

// Pick returns one of the choices. One that is given twice is twice as likely.
func Pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }
