package sim

import (
	_ "embed"
	"slices"
	"strings"
)

//go:generate go run ./marklist ../impl marks.txt

//go:embed marks.txt
var markList string

// releasedMarkList has every mark that a plan saved by a release may name. It only grows.
//
//go:embed released_marks.txt
var releasedMarkList string

// allMarks returns the name of every Mark and Buggify site in package impl, sorted.
func allMarks() []string {
	return strings.FieldsFunc(markList, func(r rune) bool { return r == '\n' })
}

// endingMarks returns the marks of the steps by which a coordinator and a participant end a transaction.
func endingMarks() (marks []string) {
	for _, end := range []string{"commit", "abort"} {
		for _, step := range []string{"decided", "is durable", "reached a participant", "finished"} {
			marks = append(marks, "coordinator: "+end+" "+step)
		}
		for _, step := range []string{"applied", "is in the state log", "is in both logs"} {
			marks = append(marks, "topic: "+end+" "+step)
		}
	}
	return marks
}

// trapMarks lists what a seed's traps are drawn from. With transactions, about half of the draws are
// steps of an ending. Without, none is wasted on a mark that only they can reach. Geo-replication draws its own.
func trapMarks(transactions bool) []string {
	all := slices.DeleteFunc(allMarks(), isGeoMark)
	if transactions {
		return append(all, slices.Repeat(endingMarks(), len(all)/len(endingMarks()))...)
	}
	words := []string{"transaction", "coordinator", "participant", "enlistment", "decision", "claim"}
	return slices.DeleteFunc(all, func(mark string) bool {
		return slices.Contains(endingMarks(), mark) || slices.ContainsFunc(words, func(word string) bool { return strings.Contains(mark, word) })
	})
}

func isGeoMark(mark string) bool {
	return strings.Contains(mark, "cluster") || strings.Contains(mark, "replicator")
}

func geoMarks() []string {
	return slices.DeleteFunc(allMarks(), func(mark string) bool { return !isGeoMark(mark) })
}
