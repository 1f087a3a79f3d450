package origin

import (
	"errors"
	"math"

	"geminga/impl/wire/pb"
)

// PositionsMax bounds what one command names, however short its runs make it.
const PositionsMax = 1 << 16

var (
	errTooMany  = errors.New("it names too many entries, or one past any log's end")
	errRepeated = errors.New("it names an origin twice")
)

// ToWire writes positions as runs.
func ToWire(spans []Span) (origins []*pb.OriginAcks) {
	for _, span := range spans {
		acks, end := &pb.OriginAcks{Origin: new(string(span.Origin)), Start: new(uint64(span.Start))}, Position(0)
		for _, position := range span.Positions {
			if position == end && len(acks.Runs) > 0 {
				acks.Runs[len(acks.Runs)-1]++
			} else {
				acks.Runs = append(acks.Runs, uint64(position-end), 1)
			}
			end = position + 1
		}
		origins = append(origins, acks)
	}
	return origins
}

// FromWire undoes ToWire.
func FromWire(origins []*pb.OriginAcks) (spans []Span, err error) {
	const endMax = math.MaxInt64 - PositionsMax
	room, named := uint64(PositionsMax), map[string]bool{}
	for _, acks := range origins {
		if named[acks.GetOrigin()] { // Each time could cost a pass over the log.
			return nil, errRepeated
		}
		named[acks.GetOrigin()] = true
		span, end := Span{Origin: Name(acks.GetOrigin()), Start: Position(min(acks.GetStart(), endMax))}, uint64(0)
		for runs := acks.Runs; len(runs) >= 2; runs = runs[2:] {
			if end > endMax || runs[0] > endMax-end || runs[1] > room {
				return nil, errTooMany
			}
			end, room = end+runs[0], room-runs[1]
			for range runs[1] {
				span.Positions = append(span.Positions, Position(end))
				end++
			}
		}
		spans = append(spans, span)
	}
	return spans, nil
}
