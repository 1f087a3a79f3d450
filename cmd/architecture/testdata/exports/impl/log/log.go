package log

import "fmt"

type Log struct {
	Kind Kind
	size int
}

type Kind int

const (
	Open Kind = iota
	Sealed
)

type Entry struct{ Position }

type Position struct{}

type Window struct{} // breaks exports: Window need not be exported

type Relic struct{} // breaks exports: Relic is never used

func (Relic) String() string { return "" }

const BytesMax = 1 // breaks exports: BytesMax need not be exported

func New() *Log { return &Log{size: BytesMax} }

func (l *Log) Read() []Entry {
	l.Roll(Window{})
	return make([]Entry, l.Size())
}

func (l *Log) Roll(Window) { fmt.Println(l) } // breaks exports: Roll need not be exported

func (l *Log) Size() int { return l.size }

func (l *Log) Trim() {} // breaks exports: Trim is never used

func (l *Log) String() string { return "" }

func (l *Log) Flush() {}

func ForAnotherModule() {}

func ForAnOutsideTest() {}

func ForAnInsideTest() {} // breaks exports: ForAnInsideTest need not be exported
