//go:build pipelines

package database

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"geminga/cmd/interop/cluster"
	"geminga/impl/connector/database"
	"geminga/impl/pulsar"
)

// A sink is frozen with changes in hand, and wakes after another has applied those and later ones.
func TestSinkThatLostItsTurnWritesNothingOld(t *testing.T) {
	p := newPipeline(t)
	p.exec(p.from, "CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t SELECT n, 0 FROM "+numbers(2))
	source, stale := p.start()
	p.awaitSame(source, stale, "t")
	client := p.client()
	p.await("a sink to wake with old changes", func() bool { // It may see first that its connection has gone.
		require.NoError(t, stale.Pause())
		before := p.position(client)
		p.exec(p.from, "UPDATE t SET v = v + 1")
		p.await("the update to be published", func() bool { return p.position(client) != before }, source)

		// Its socket now holds the update. A restart of the broker gives the turn to another.
		broker.Kill()
		require.NoError(t, broker.Start(t.Context()))
		p.exec(p.from, "UPDATE t SET v = v + 1; DELETE FROM t ORDER BY id LIMIT 1")
		successor := p.sink()
		p.awaitSame(source, successor, "t")
		require.NoError(t, stale.Resume())
		successor.Kill()
		p.awaitSame(source, stale, "t")
		return strings.Contains(p.log(stale), "applied before")
	}, stale)
}

func (p *pipeline) rewind() {
	client := p.client()
	defer client.Close()
	consumer, err := client.Subscribe(p.Context(), pulsar.ConsumerOptions{Topics: []string{p.name}, Subscription: "sql", Type: pulsar.Failover})
	require.NoError(p, err)
	require.NoError(p, consumer.Seek(p.Context(), pulsar.Earliest()))
}

func TestReplayBringsNoColumnBack(t *testing.T) {
	const narrow, wide = "CREATE TABLE t (id INT PRIMARY KEY, n DECIMAL(4,2));", "CREATE TABLE t (id INT PRIMARY KEY, n DECIMAL(4,2), v INT);"
	for name, c := range map[string]struct{ before, after, alter string }{
		"of a statement":   {narrow, "ALTER TABLE t ADD v INT;", "DROP v"},
		"of a description": {wide, "", "DROP v"},
		"of a row":         {wide + "INSERT INTO t VALUES (1, 1, 1)", "", "DROP v"},
		"nor an old value": {narrow, "INSERT INTO t VALUES (1, 1.25); DELETE FROM t;", "MODIFY n INT"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPipeline(t)
			p.exec(p.from, c.before)
			p.keep()
			source, sink := p.start()
			p.exec(p.from, c.after+"ALTER TABLE t "+c.alter)
			id := p.awaitStop(sink, "cannot be applied safely")
			p.exec(p.to, "ALTER TABLE t "+c.alter)
			replay := func(args ...string) {
				p.rewind()
				sink := p.sink(args...)
				p.awaitSame(source, sink, "t")
				require.NoError(t, sink.Terminate(t.Context()))
			}
			replay("--skip", id)
			p.exec(p.from, "INSERT INTO t VALUES (2, 2)")
			replay("--skip", id)
			replay() // A later row shows that the statement has been dealt with.
		})
	}
}

func TestSinkStopsBeforeTheServerRoundsOrTrims(t *testing.T) {
	p := newPipeline(t)
	const columns = "a DECIMAL(9,2), b BIGINT, c DOUBLE, d VARCHAR(4), e VARCHAR(4)"
	p.exec(p.from, "CREATE TABLE t (id INT PRIMARY KEY, "+columns+"); INSERT INTO t VALUES (1, 1234567.89, 9007199254740993, 1.234, 'x ', 'x   ')")
	p.exec(p.to, "CREATE TABLE t (id INT PRIMARY KEY, a FLOAT, b DOUBLE, c DOUBLE(10,2), d CHAR(4), e VARCHAR(2))")
	source := p.source()
	for column := range strings.SplitSeq(columns, ", ") {
		p.awaitStop(p.sink(), `column "`+column[:1]+`": it`)
		p.exec(p.to, "ALTER TABLE t MODIFY "+column)
	}
	p.awaitSame(source, p.sink(), "t")
}

func TestReplayChangesNothing(t *testing.T) {
	p := newPipeline(t)
	const table = "CREATE TABLE t (id INT PRIMARY KEY, seat INT UNIQUE);"
	p.exec(p.to, table)
	p.keep()
	source, sink := p.start()
	p.exec(p.from, table+`INSERT INTO t VALUES (9, 9); TRUNCATE t; INSERT INTO t VALUES (1, 1), (2, 2); ALTER TABLE t ADD v INT DEFAULT 4;
		UPDATE t SET seat = 3 WHERE id = 1; UPDATE t SET seat = 1 WHERE id = 2; UPDATE t SET seat = 2 WHERE id = 1`)
	p.awaitSame(source, sink, "t")
	require.NoError(t, sink.Terminate(t.Context()))
	p.rewind()
	sink = p.sink()
	p.awaitSame(source, sink, "t")
	require.Contains(t, p.log(sink), "applied before")
	require.NoError(t, sink.Terminate(t.Context()))

	p.awaitStop(p.sink("--subscription", "other"), "already fed from")
	p.exec(p.to, "DROP TABLE t")
	p.rewind()
	p.awaitStop(p.sink(), "the table has gone")
}

func TestSinkThatMissedTheCopyCreatesNothing(t *testing.T) {
	p := newPipeline(t)
	p.exec(p.from, "CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	p.awaitLog(p.source(), "following the binlog")
	late, err := p.client().Subscribe(t.Context(), pulsar.ConsumerOptions{Topics: []string{p.name}, Subscription: "late"})
	require.NoError(t, err)
	require.NoError(t, late.Close(t.Context()))
	p.exec(p.from, "INSERT INTO t VALUES (2)")
	p.awaitStop(p.sink("-s", "late"), "began after the table's copy")
}

func TestSinkRefusesATargetThatWouldDiffer(t *testing.T) {
	for definition, reason := range map[string]string{
		"(k VARCHAR(4) PRIMARY KEY, amount DECIMAL(9,3), at DATETIME(3))":                              "collides with another row",
		"(k VARBINARY(4) PRIMARY KEY, amount DECIMAL(9,3) UNIQUE, at DATETIME(3))":                     "collides with another row",
		"(k VARBINARY(4) PRIMARY KEY, amount DECIMAL(9,2), at DATETIME(3))":                            `column "amount": it would be rounded`,
		"(k VARBINARY(4) PRIMARY KEY, amount DECIMAL(9,3), at DATETIME)":                               `column "at": it would be rounded`,
		"(k VARBINARY(4) PRIMARY KEY, amount DECIMAL(4,3), at DATETIME(3))":                            "Out of range",
		"(k VARBINARY(4), amount DECIMAL(9,3), at DATETIME(3))":                                        "no primary key",
		"(k VARBINARY(4), amount DECIMAL(9,3) PRIMARY KEY, at DATETIME(3))":                            "its key is not that of the target",
		"(k VARBINARY(4) PRIMARY KEY) ENGINE=MyISAM":                                                   "not an InnoDB table",
		"(k VARBINARY(4) PRIMARY KEY); CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW SET NEW.k = 1": `the trigger "g"`,
	} {
		t.Run(reason, func(t *testing.T) {
			p := newPipeline(t)
			p.exec(p.from, `CREATE TABLE t (k VARCHAR(4) COLLATE utf8mb4_bin PRIMARY KEY, amount DECIMAL(9,3), at DATETIME(3));
				INSERT INTO t VALUES ('a', 12.345, '2024-01-01 00:00:00.5'), ('A', 12.345, NULL)`)
			p.exec(p.to, "CREATE TABLE t "+definition)
			source := p.source()
			p.awaitStop(p.sink(), reason)
			p.exec(p.to, "DROP TABLE t; CREATE TABLE t (k VARCHAR(4) COLLATE utf8mb4_bin PRIMARY KEY); DELETE FROM geminga_positions")
			sink := p.sink()
			p.awaitApplied(source, sink)
			require.Contains(t, p.query(p.to, "SELECT k, amount FROM t"), []string{"a", "12.345"}, "the change that was refused is not lost")
		})
	}
}

const canalRecords = `{"database":"test","table":"orders","pkNames":["id"],"isDdl":false,"type":"INSERT","es":1700000000000,"old":null,` + canalTypes + `,"data":[` +
	`{"id":"1","raw":"\u0000ÿ<","state":"2","tags":"5","flags":"65","at":"2024-01-01 08:00:00","price":"1.50"},` +
	`{"id":"2","raw":null,"state":"1","tags":"0","flags":"0","at":null,"price":"2"},` +
	`{"id":"3","raw":null,"state":null,"tags":null,"flags":null,"at":null,"price":null}]}
{"database":"","table":"","isDdl":false,"type":"TIDB_WATERMARK","data":null,"_tidb":{"watermarkTs":429918007904436226}}
{"database":"test","table":"orders","pkNames":["id"],"isDdl":false,"type":"UPDATE",` + canalTypes + `,"old":[{"id":"2"}],"data":[{"id":"18446744073709551615","raw":"","state":"1","tags":"0","flags":"0","at":null,"price":"2"}]}
{"database":"test","table":"orders","pkNames":["id"],"isDdl":false,"type":"DELETE","mysqlType":{"id":"bigint unsigned"},"old":null,"data":[{"id":"3"}]}
{"database":"test","table":"orders","isDdl":true,"type":"ALTER","sql":"ALTER TABLE ` + "`test`.`orders`" + ` ADD COLUMN city VARCHAR(9) DEFAULT _UTF8MB4'北京'"}
`

const canalTypes = `"mysqlType":{"id":"bigint unsigned","raw":"varbinary","state":"enum","tags":"set","flags":"bit","at":"timestamp","price":"decimal"}`

const goldenGateRecords = `{"table":"PDB.SHOP.PAYEES","op_type":"I","pos":"1","after":{"CODE":"GONE","BORN":null,"OWED":0,"SEAL":null}}
{"table":"PDB.SHOP.PAYEES","op_type":"T","pos":"2"}
{"table":"PDB.SHOP.PAYEES","op_type":"I","pos":"3","primary_keys":["CODE"],"after":{"CODE":"ANN ","BORN":"1994-09-30:15:33:00","OWED":12345678901234567890.10,"SEAL":"AP8="}}
{"table":"PDB.SHOP.PAYEES","op_type":"I","pos":"4","after":{"CODE":"BOB","BORN":"2001-02-03 04:05:06.000000000","OWED":"1E+2","SEAL":null}}
{"table":"PDB.SHOP.PAYEES","op_type":"I","pos":"5","after":{"CODE":"CY","BORN":null,"OWED":1,"SEAL":null}}
{"table":"PDB.SHOP.PAYEES","op_type":"U","pos":"6","primary_keys":["CODE"],"before":{},"after":{"CODE":"ANN ","NOTE":"新"}}
{"table":"PDB.SHOP.PAYEES","op_type":"U","pos":"7","before":{"CODE":"BOB"},"after":{"CODE":"ROB"}}
{"table":"PDB.SHOP.PAYEES","op_type":"D","pos":"8","before":{"CODE":"CY"}}
`

func (p *pipeline) awaitRows(sink *cluster.Process, query string, want ...[]string) {
	p.Helper()
	p.await(query, func() bool {
		got, err := database.Texts(p.Context(), p.to, query)
		return err == nil && slices.EqualFunc(got, want, slices.Equal)
	}, sink)
}

func TestJSONRecords(t *testing.T) {
	for route, command := range map[string][]string{"as they are": {"produce"}, "through the source": {"source", "cdc", "--input", "-"}} {
		t.Run(route, func(t *testing.T) {
			p := newPipeline(t)
			p.exec(p.to, `CREATE TABLE orders (id BIGINT UNSIGNED PRIMARY KEY, raw VARBINARY(9), state ENUM('2','1'), tags SET('a','b','c'), flags BIT(8), at TIMESTAMP NULL, price DECIMAL(6,2));
				CREATE TABLE payees (code CHAR(4) PRIMARY KEY, born DATETIME, owed DECIMAL(22,2), seal BLOB)`)
			publish := func(records string) { p.run(records, append(command, p.name, "--url", "pulsar://"+broker.Address)...) }
			sink := p.sink()
			p.awaitLog(sink, "subscribed")
			publish(canalRecords + goldenGateRecords)
			p.awaitStop(sink, "give --time-zone")
			sink = p.sink("--time-zone", "+08:00")
			p.awaitRows(sink, "SELECT code, born, owed, HEX(seal), note FROM payees ORDER BY code",
				[]string{"ANN", "1994-09-30 15:33:00", "12345678901234567890.10", "00FF", "新"}, []string{"ROB", "2001-02-03 04:05:06", "100.00", "", ""})
			p.awaitRows(sink, "SELECT id, HEX(raw), state, tags, flags + 0, at, price, city FROM orders ORDER BY id",
				[]string{"1", "00FF3C", "1", "a,c", "65", "2024-01-01 00:00:00", "1.50", "北京"}, []string{"18446744073709551615", "", "2", "", "0", "", "2.00", "北京"})

			publish(`{"table":"PDB.SHOP.PAYEES","op_type":"U","after":{"CODE":"WHO","OWED":5}}`)
			id := p.awaitStop(sink, "a row that the target lacks")
			publish(`{"table":"OTHER.PAYEES","op_type":"D","before":{"CODE":"ANN"}}`)
			p.awaitStop(p.sink("--skip", id), "already fed from PDB.SHOP.PAYEES")
		})
	}
}

func TestSinkRefusesNewerPositionsByName(t *testing.T) {
	p := newPipeline(t)
	p.exec(p.to, "CREATE TABLE geminga_positions (other INT PRIMARY KEY) COMMENT='geminga sink sql, version 2'")
	p.awaitStop(p.sink(), "the table geminga_positions has version 2, and this build reads version 1")
}
