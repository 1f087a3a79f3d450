package ledger

// spareBodyBytes is the memory that a client keeps from replies, for later ones.
const spareBodyBytes = 4 << 20

// Loan is entries that stay as they are until they are given back. One that never is leaves
// its memory to the collector.
type Loan struct {
	Entries [][]byte
	body    []byte
}

// GiveBack lets a loan's memory be used again. It is called at most once for each. As garbage, a
// backlog that is being read would have the collector delay every send.
func (c *Client) GiveBack(loan Loan) { c.spareBodies.Put(loan.body) }

func (c *Client) copyBody(body []byte) []byte {
	return append(c.spareBodies.Take(len(body))[:0], body...)
}
