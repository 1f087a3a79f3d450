package sim

import (
	"slices"
	"strconv"
)

// roster is the names of a plan's machines. A standalone is both the broker and the bookie.
type roster struct {
	brokers, bookies, clients []string
	abroad                    []string
	spares                    []string // Those of the brokers and bookies that have yet to join.
	standalone                bool
	ledgerDisks               int
}

func (s Shape) roster() roster {
	if s.Standalone {
		return roster{brokers: []string{standaloneName}, bookies: []string{standaloneName}, standalone: true, ledgerDisks: s.LedgerDisks}
	}
	brokers, bookies := numbered("broker", s.Brokers+s.SpareBrokers), numbered("bookie", s.Bookies+s.SpareBookies)
	return roster{brokers: brokers, bookies: bookies, spares: slices.Concat(brokers[s.Brokers:], bookies[s.Bookies:]), ledgerDisks: s.LedgerDisks}
}

func (p Plan) roster() roster {
	names := p.Shape.roster()
	names.clients = numbered("client", len(p.Workload.Clients))
	if p.Geo != nil {
		names.abroad = numbered(abroadRole, p.Geo.Others)
	}
	return names
}

func numbered(role string, count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = role + "-" + strconv.Itoa(i+1)
	}
	return names
}

func (r roster) servers() []string {
	if r.standalone {
		return r.brokers
	}
	return slices.Concat(r.brokers, r.bookies)
}

func (r roster) everyone() []string { return slices.Concat(r.servers(), r.clients) }

func (r roster) serviceAddresses() (addresses []string) {
	for _, name := range r.brokers {
		if !slices.Contains(r.spares, name) {
			addresses = append(addresses, name+brokerPort)
		}
	}
	return addresses
}
