//go:build pipelines

package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"geminga/cmd/interop/cluster"
	"geminga/impl/connector/change"
	"geminga/impl/connector/database"
	"geminga/impl/connector/statement"
	"geminga/impl/pulsar"
)

const (
	patience   = 2 * time.Minute
	pollPeriod = 20 * time.Millisecond
)

// The tests share these, one test at a time.
var (
	geminga        string
	broker         *cluster.Process
	origin, target *server
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "geminga-db")
	if err == nil {
		err = errors.Join(runTests(m, dir), os.RemoveAll(dir))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M, dir string) error {
	geminga = filepath.Join(dir, "geminga")
	build := exec.Command("go", "build", "-o", geminga, "./cmd/geminga")
	build.Dir = "../../../.."
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build geminga: %w\n%s", err, output)
	}
	ports, err := cluster.FreePorts(2)
	if err = errors.Join(err, os.Setenv("GEMINGA_DATABASE_PASSWORD", password)); err != nil {
		return err
	}
	broker = &cluster.Process{
		Name: "broker", Address: "127.0.0.1:" + ports[0], HTTPURL: "http://127.0.0.1:" + ports[1], LogPath: filepath.Join(dir, "broker.log"), Program: geminga,
		Args: cluster.StandaloneArgs(filepath.Join(dir, "broker"), "127.0.0.1:"+ports[0], "127.0.0.1:"+ports[1]),
	}
	defer broker.Kill()
	if err := broker.Start(context.Background()); err != nil {
		return err
	}
	if origin, err = startSource(dir, "origin"); err != nil {
		return err
	}
	defer origin.Kill()
	if target, err = startServer(dir, "target", "--default-time-zone=-05:00", "--skip-log-bin"); err != nil {
		return err
	}
	defer target.Kill()
	m.Run()
	return nil
}

// pipeline is a database on each server and a topic, all of one name.
type pipeline struct {
	*testing.T
	name, dir string
	origin    *server
	from, to  *sql.DB
	processes []*cluster.Process
}

var pipelines int

func newPipeline(t *testing.T) *pipeline { return newPipelineFrom(t, origin) }

func newPipelineFrom(t *testing.T, origin *server) *pipeline {
	pipelines++
	p := &pipeline{T: t, name: fmt.Sprintf("shop%d", pipelines), dir: t.TempDir(), origin: origin}
	create := func(s *server) *sql.DB {
		root, db := s.open(""), s.open(p.name)
		p.exec(root, "CREATE DATABASE "+p.name+" CHARACTER SET utf8mb4")
		require.NoError(t, root.Close())
		db.SetMaxIdleConns(0) // No session's settings outlive a script.
		return db
	}
	p.from, p.to = create(origin), create(target)
	t.Cleanup(p.finish)
	return p
}

func (p *pipeline) finish() {
	for _, process := range p.processes {
		process.Kill()
		log, _ := os.ReadFile(process.LogPath)
		if strings.Contains(string(log), password) {
			p.Errorf("%s logged the password", process.Name)
		}
		if p.Failed() {
			p.Logf("%s:\n%s", process.Name, log[max(len(log)-3000, 0):])
		}
	}
	require.NoError(p, errors.Join(p.from.Close(), p.to.Close()))
}

func (p *pipeline) exec(db *sql.DB, script string, arguments ...any) {
	p.Helper()
	_, err := db.Exec(script, arguments...)
	require.NoError(p, err, "%.200s", script)
}

func (p *pipeline) query(db *sql.DB, query string, arguments ...any) [][]string {
	p.Helper()
	rows, err := database.Texts(p.Context(), db, query, arguments...)
	require.NoError(p, err, query)
	return rows
}

func (p *pipeline) launch(kind, name string, args ...string) *cluster.Process {
	process := &cluster.Process{
		Name: kind, LogPath: filepath.Join(p.dir, fmt.Sprint(len(p.processes), ".log")), Program: geminga,
		Args: append([]string{kind, name, p.name, "--url", "pulsar://" + broker.Address}, args...),
	}
	p.processes = append(p.processes, process)
	require.NoError(p, process.Launch())
	return process
}

func (p *pipeline) source(args ...string) *cluster.Process {
	return p.launch("source", "cdc", append([]string{"--database", "mysql://cdc@" + p.origin.Address + "/" + p.name}, args...)...)
}

func (p *pipeline) sink(args ...string) *cluster.Process {
	return p.launch("sink", "sql", append([]string{"--database", "mysql://sink@" + target.Address + "/" + p.name}, args...)...)
}

// start returns once the copy is published, so that all later rows come by the binlog.
func (p *pipeline) start() (source, sink *cluster.Process) {
	source, sink = p.source(), p.sink()
	p.awaitLog(source, "following the binlog")
	return source, sink
}

func (p *pipeline) run(input string, args ...string) {
	p.Helper()
	command := exec.Command(geminga, args...)
	command.Stdin = strings.NewReader(input)
	output, err := command.CombinedOutput()
	require.NoError(p, err, "%s", output)
}

// await gives up at once if any of the processes has ended.
func (p *pipeline) await(what string, done func() bool, needed ...*cluster.Process) {
	p.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(pollPeriod) {
		ended := slices.ContainsFunc(needed, func(process *cluster.Process) bool { return !process.Running() })
		if done() {
			return
		}
		require.False(p, ended || time.Now().After(deadline), "waited in vain for %s", what)
	}
}

func (p *pipeline) log(process *cluster.Process) string {
	log, err := process.Log()
	require.NoError(p, err)
	return log
}

func (p *pipeline) awaitLog(process *cluster.Process, text string) {
	p.Helper()
	p.await(process.Name+" to log "+text, func() bool { return strings.Contains(p.log(process), text) }, process)
}

// awaitStop returns the id of the message that a sink has stopped at.
func (p *pipeline) awaitStop(process *cluster.Process, reason string) (id string) {
	p.Helper()
	p.await(process.Name+" to stop", func() bool { return !process.Running() })
	require.Contains(p, p.log(process), reason)
	if found := regexp.MustCompile(`--skip (\S+)`).FindStringSubmatch(p.log(process)); found != nil {
		return found[1]
	}
	return ""
}

// contents gives each row's stored bytes, after a line with the columns' names.
func (p *pipeline) contents(db *sql.DB, table string) (lines []string) {
	var values, header []string
	for _, column := range p.query(db, "SELECT COLUMN_NAME, DATA_TYPE FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = ? ORDER BY ORDINAL_POSITION", table) {
		value := statement.QuoteName(column[0])
		if column[1] == "float" { // Its own text has only six digits.
			value = "CAST(" + value + " AS DOUBLE)"
		}
		header = append(header, column[0])
		values = append(values, "COALESCE(IF(LENGTH("+value+") > 200, SHA2("+value+", 256), HEX(CAST("+value+" AS BINARY))), 'NULL')")
	}
	if values == nil {
		return nil
	}
	for _, row := range p.query(db, "SELECT CONCAT_WS(' ', "+strings.Join(values, ", ")+") FROM "+statement.QuoteName(table)) {
		lines = append(lines, row[0])
	}
	slices.Sort(lines)
	return append([]string{strings.Join(header, " ")}, lines...)
}

// awaitSame sends a last change after all others, and then demands the same tables on both sides.
func (p *pipeline) awaitSame(source, sink *cluster.Process, tables ...string) {
	p.Helper()
	p.awaitApplied(source, sink)
	for _, table := range tables {
		want, got := p.contents(p.from, table), p.contents(p.to, table)
		require.NotEmpty(p, want)
		for i := range min(len(want), len(got)) {
			require.Equal(p, want[i], got[i], "line %d of %s", i, table)
		}
		require.Equal(p, len(want), len(got), "rows of %s", table)
	}
}

// awaitApplied sends two markers, one after the other: all of the first one's batch is committed
// before the second's begins.
func (p *pipeline) awaitApplied(source, sink *cluster.Process) {
	p.Helper()
	for range 2 {
		marker := time.Now().UnixNano()
		p.exec(p.from, "CREATE TABLE IF NOT EXISTS marker (id BIGINT PRIMARY KEY); INSERT INTO marker VALUES (?)", marker)
		p.await("the target to catch up", func() bool { return p.to.QueryRow("SELECT id FROM marker WHERE id = ?", marker).Scan(&marker) == nil }, source, sink)
	}
}

func (p *pipeline) client() pulsar.Client {
	client, err := pulsar.NewClient(pulsar.ClientOptions{URL: "pulsar://" + broker.Address})
	require.NoError(p, err)
	p.Cleanup(client.Close)
	return client
}

// keep stops the topic from deleting what the sink has acked.
func (p *pipeline) keep() {
	consumer, err := p.client().Subscribe(p.Context(), pulsar.ConsumerOptions{Topics: []string{p.name}, Subscription: "audit"})
	require.NoError(p, err)
	require.NoError(p, consumer.Close(p.Context()))
}

func (p *pipeline) eachChange(take func(change.Change)) {
	client := p.client()
	catalog := change.NewCatalog(client, p.name)
	require.NoError(p, change.ReadAll(p.Context(), client, p.name, pulsar.Earliest(), func(message pulsar.Message) {
		c, err := change.Decode(message.Value, func(f change.Fingerprint) (*change.Schema, error) { return catalog.Schema(p.Context(), f) })
		require.NoError(p, err)
		take(c)
	}))
}
