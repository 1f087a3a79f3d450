package ledger

import "slices"

// A client keeps so many bodies of replies for later ones, each up to this size.
const spareBodiesMax, spareBodyBytesMax = 4, 2 << 20

// Loan is entries that stay as they are until they are given back. One that never is leaves
// its memory to the collector.
type Loan struct {
	Entries [][]byte
	body    []byte
}

// GiveBack lets a loan's memory be used again. It is called at most once for each. As garbage, a
// backlog that is being read would have the collector delay every send.
func (c *Client) GiveBack(loan Loan) {
	if cap(loan.body) == 0 || cap(loan.body) > spareBodyBytesMax {
		return
	}
	if len(c.spareBodies) == spareBodiesMax {
		c.spareBodies = slices.Delete(c.spareBodies, 0, 1)
	}
	c.spareBodies = append(c.spareBodies, loan.body)
}

// copyBody takes a spare only if little of it is wasted, since readers account for entries by their length.
func (c *Client) copyBody(body []byte) []byte {
	for i, spare := range c.spareBodies {
		if waste := cap(spare) - len(body); waste >= 0 && waste <= len(body)/4 {
			c.spareBodies = slices.Delete(c.spareBodies, i, i+1)
			return append(spare[:0], body...)
		}
	}
	return slices.Clone(body)
}
