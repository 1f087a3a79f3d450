package admin

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"geminga/cmd/geminga/text"
	"geminga/impl/server/rest"
)

const pollPeriod = time.Second

func bookieVerbs() []verb {
	return []verb{
		{name: "list", purpose: "List the bookies", route: "GET bookies/all", run: listBookies},
		{name: "under-replicated", purpose: "Count the ledgers that await repair", route: "GET bookies/under-replicated", run: countUnderReplicated},
		{
			name: "decommission", purpose: "Move all copies off a bookie, given by id or address, and drop it from the cluster",
			on: aBookie, route: "POST bookies/{}/decommission", run: decommission,
			options: []option{flag("--wait", aSwitch, "wait until the bookie may be stopped; the work goes on either way").named("wait").or("true")},
		},
		{name: "recommission", purpose: "Call off a decommission", on: aBookie, route: "DELETE bookies/{}/decommission"},
	}
}

func listBookies(call *invocation) error {
	if call.json {
		return call.sendAndPrint()
	}
	list, err := ask[rest.Bookies](call.ctx, call.client, call.request)
	if err != nil {
		return err
	}
	rows := "ID\tADDRESS\tRACK\tSTATE\tLIVE\tREAD-ONLY\tDAMAGED\n"
	for _, b := range list.Bookies {
		rows += fmt.Sprintf("%s\t%s\t%s\t%s\t%t\t%t\t%t\n",
			text.Printable(string(b.ID)), text.Printable(b.Address), text.Printable(b.Rack), text.Printable(b.State), b.Live, b.ReadOnly, b.Damaged)
	}
	table := tabwriter.NewWriter(call.out, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, rows); err != nil {
		return err
	}
	return table.Flush()
}

func countUnderReplicated(call *invocation) error {
	count, err := ask[rest.UnderReplicated](call.ctx, call.client, call.request)
	if err != nil {
		return err
	}
	return printValue(call, count.Ledgers)
}

func decommission(call *invocation) error {
	begun, err := ask[rest.Decommission](call.ctx, call.client, call.request)
	if err != nil {
		return err
	}
	outcome := "is draining"
	if call.on("wait") {
		call.command.PrintErrf("waiting for the copies on bookie %s to move\n", text.Printable(string(begun.ID)))
		if err := awaitDeparture(call, begun); err != nil {
			return err
		}
		outcome = "has left the cluster: stop it, and empty its directories"
	}
	return printValue(call, fmt.Sprintf("bookie %s %s", begun.ID, outcome))
}

func awaitDeparture(call *invocation, begun rest.Decommission) error {
	for ; ; time.Sleep(pollPeriod) {
		list, err := get[rest.Bookies](call.ctx, call.client, "bookies/all")
		if err != nil {
			return fmt.Errorf("%w; the decommission goes on, and this command may be run again", err)
		}
		i := slices.IndexFunc(list.Bookies, func(b rest.Bookie) bool { return b.ID == begun.ID })
		if i < 0 {
			return nil
		}
		if state := list.Bookies[i].State; state != "draining" && state != "removed" {
			return fmt.Errorf("the decommission of bookie %s was called off", begun.ID)
		}
	}
}
