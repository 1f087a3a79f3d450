package admin

import "time"

func transactionVerbs() []verb {
	const under = " /admin/v3/transactions/"
	id := []option{
		flag("--most-sig-bits -m", aCount, "the first half of its id, which is its coordinator").named("most").must(),
		flag("--least-sig-bits -l", aCount, "the second half").named("least").must(),
	}
	return []verb{
		{name: "coordinators-list", purpose: "List the coordinators and their brokers", route: "GET" + under + "coordinators"},
		{name: "list", purpose: "List the unfinished transactions, a page at a time", route: "GET" + under + "open", options: []option{
			flag("--from", aText, "the \"next\" of the page before").query("from"), flag("--limit", aCount, "the length of a page").query("limit"),
		}},
		{name: "slow-transactions", purpose: "List the transactions that have been unfinished for long", route: "GET" + under + "slowTransactions/{age}", options: []option{
			flag("--time -t", aFiniteDuration(time.Millisecond), "how long, such as 10s or 5m").named("age").or("1s"),
			flag("--coordinator-id -c", aCount, "only this coordinator's").query("coordinatorId"),
		}},
		{name: "transaction-metadata", purpose: "Show an unfinished transaction", route: "GET" + under + "transactionMetadata/{most}/{least}", options: id},
		{name: "outcome", purpose: "Show a transaction's status, also after it has finished", route: "GET" + under + "outcome/{most}/{least}", options: id},
		{name: "abort-transaction", purpose: "Abort a transaction", route: "POST" + under + "abortTransaction/{most}/{least}", options: id},
	}
}
