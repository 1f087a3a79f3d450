//go:build strace

package interop

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	pulsarlog "github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/stretchr/testify/require"

	"geminga/cmd/interop/cluster"
)

// A kill -9 keeps the page cache, so only the system calls can show that a receipt waits for the disk.

// traceLater starts a server, and becomes strace once it is told the options. A tracer that is the
// parent of its tracee needs no privilege.
const traceLater = `trace=$1; shift; "$@" & read -r options; exec strace -f -y -xx -s 100000 -o "$trace" -p $! $options`

// receiptStart is a command's type, SEND_RECEIPT, and the tag of that field.
const receiptStart = "\x08\x07\x3a"

type tracedServer struct {
	t                  *testing.T
	dataDir, tracePath string
	options            io.Writer
	log                *syncBuffer
	ended              chan struct{}
	kill               func()
	producer           pulsar.Producer
}

func startTracedServer(t *testing.T, flags ...string) *tracedServer {
	directory, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	s := &tracedServer{
		t: t, dataDir: filepath.Join(directory, "data"), tracePath: filepath.Join(directory, "trace"), log: new(syncBuffer), ended: make(chan struct{}),
	}
	command := exec.Command("sh", slices.Concat(
		[]string{"-c", traceLater, "sh", s.tracePath, binary}, cluster.StandaloneArgs(s.dataDir, anyPort, anyPort), flags)...)
	command.Stderr, command.SysProcAttr = s.log, &syscall.SysProcAttr{Setpgid: true}
	s.options, err = command.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	go func() {
		_ = command.Wait() // The trace tells. This waits for the server too, which shares the log.
		close(s.ended)
	}()
	s.kill = func() {
		select {
		case <-s.ended:
		default:
			_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) // They may have just ended.
			<-s.ended
		}
	}
	if deadline, limited := t.Deadline(); limited {
		time.AfterFunc(time.Until(deadline)-time.Second, s.kill) // A test that times out runs no cleanup.
	}
	t.Cleanup(func() {
		if s.kill(); t.Failed() {
			t.Logf("log:\n%s", s.log)
		}
	})
	waitUntil(t, "the server is ready", func() bool { return strings.Contains(s.log.String(), "msg=ready") })
	client, err := pulsar.NewClient(pulsar.ClientOptions{
		URL: "pulsar://" + listeningLine.FindStringSubmatch(s.log.String())[1], Logger: pulsarlog.DefaultNopLogger(), OperationTimeout: 5 * time.Second,
	})
	require.NoError(t, err)
	t.Cleanup(client.Close)
	consumer, err := client.Subscribe(pulsar.ConsumerOptions{Topic: topic, SubscriptionName: "keeper"})
	require.NoError(t, err)
	consumer.Close()
	s.producer, err = client.CreateProducer(pulsar.ProducerOptions{Topic: topic, DisableBatching: true, SendTimeout: 10 * time.Second})
	require.NoError(t, err)
	return s
}

func (s *tracedServer) trace(options string) {
	_, err := fmt.Fprintln(s.options, options)
	require.NoError(s.t, err)
	waitUntil(s.t, "strace has attached", func() bool { return strings.Contains(s.log.String(), "strace: ") })
	require.Contains(s.t, s.log.String(), " attached")
}

func (s *tracedServer) send(value string) error {
	_, err := s.producer.Send(patiently(s.t), &pulsar.ProducerMessage{Payload: []byte(value)})
	return err
}

// systemCall has the numbers of the lines of the trace on which it began and ended.
type systemCall struct {
	name, file, text string
	began, ended     int
}

func (c systemCall) writes(text string) bool {
	return strings.Contains(c.name, "write") && strings.Contains(c.text, text)
}

func (c systemCall) syncs(file string) bool {
	return strings.HasSuffix(c.name, "sync") && c.file == file && succeeded.MatchString(c.text)
}

var (
	traceLine = regexp.MustCompile(`^(\d+) +(?:(\w+)\(|<\.\.\. \w+ resumed>)(.*)$`)
	escapes   = regexp.MustCompile(`(\\x[0-9a-f]{2})+`)
	fileName  = regexp.MustCompile(`\d<([^>]*)>`)
	succeeded = regexp.MustCompile(`\) += 0`)
)

func (s *tracedServer) calls() (calls []systemCall) {
	trace, err := os.ReadFile(s.tracePath)
	require.NoError(s.t, err)
	lines, unfinished := bufio.NewScanner(strings.NewReader(string(trace))), map[string]int{}
	lines.Buffer(nil, len(trace)+1)
	for number := 0; lines.Scan(); number++ {
		parts := traceLine.FindStringSubmatch(lines.Text())
		if parts == nil {
			continue
		}
		thread, name, text := parts[1], parts[2], escapes.ReplaceAllStringFunc(parts[3], func(escaped string) string {
			plain, err := hex.DecodeString(strings.ReplaceAll(escaped, `\x`, ""))
			require.NoError(s.t, err)
			return string(plain)
		})
		if name != "" {
			unfinished[thread], calls = len(calls), append(calls, systemCall{name: name, began: number})
		}
		call := &calls[unfinished[thread]]
		call.text, call.ended = call.text+text, number
		if file := fileName.FindStringSubmatch(call.text); file != nil {
			call.file = file[1]
		}
	}
	require.NoError(s.t, lines.Err())
	return calls
}

func TestSyncsComeBeforeEachReceipt(t *testing.T) {
	const messages = 40
	value := func(i int) string { return fmt.Sprintf("message-%03d-%s", i, strings.Repeat("x", 500)) }
	s := startTracedServer(t, "--set", "segmentBytes=4KiB")
	// Slow syncs let a receipt that does not wait for one overtake it.
	s.trace("-e trace=openat,write,writev,pwrite64,pwritev,fsync,fdatasync -e inject=fsync,fdatasync:delay_enter=20000")
	for i := range messages {
		require.NoError(t, s.send(value(i)))
	}
	s.producer.Close()
	s.kill()

	calls := s.calls()
	receipts := slices.DeleteFunc(slices.Clone(calls), func(c systemCall) bool { return !strings.HasPrefix(c.file, "socket:") || !c.writes(receiptStart) })
	require.Len(t, receipts, messages)
	created := map[string]bool{}
	for i, receipt := range receipts {
		syncedBetween := func(file string, earlier systemCall) bool {
			return slices.ContainsFunc(calls, func(c systemCall) bool { return c.syncs(file) && c.began > earlier.ended && c.ended < receipt.began })
		}
		write := slices.IndexFunc(calls, func(c systemCall) bool { return strings.HasSuffix(c.file, ".seg") && c.writes(value(i)) })
		require.GreaterOrEqual(t, write, 0, "message %d was written to no segment", i)
		segment := calls[write].file
		require.True(t, syncedBetween(segment, calls[write]), "message %d was confirmed before %s was synced", i, segment)
		creation := slices.IndexFunc(calls, func(c systemCall) bool {
			return c.name == "openat" && c.file == segment && strings.Contains(c.text, "O_CREAT")
		})
		if creation >= 0 { // The first segment is older than the trace.
			created[segment] = true
			require.True(t, syncedBetween(filepath.Dir(segment), calls[creation]), "message %d was confirmed before the name %s was synced", i, segment)
		}
	}
	require.GreaterOrEqual(t, len(created), 3)
	t.Logf("%d receipts followed their syncs, over %d new segments", len(receipts), len(created))
}

// A large write goes past the page cache, on a descriptor of its own. The disk's cache still has to be flushed.
func TestSyncFollowsEveryPartOfALargeWrite(t *testing.T) {
	if modes, err := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled"); err != nil || strings.Contains(string(modes), "[never]") {
		t.Skip("without huge pages, no write goes past the page cache")
	}
	s := startTracedServer(t)
	require.NoError(t, s.send("first"))
	s.trace("-e trace=openat,write,writev,pwrite64,pwritev,fsync,fdatasync -e inject=fsync,fdatasync:delay_enter=20000")
	require.NoError(t, s.send(strings.Repeat("x", 2<<20)))
	s.producer.Close()
	s.kill()

	calls := s.calls()
	require.True(t, slices.ContainsFunc(calls, func(c systemCall) bool { return strings.Contains(c.text, "O_DIRECT|") }))
	receipt := slices.IndexFunc(calls, func(c systemCall) bool { return strings.HasPrefix(c.file, "socket:") && c.writes(receiptStart) })
	require.Positive(t, receipt)
	parts := slices.DeleteFunc(slices.Clone(calls), func(c systemCall) bool { return !strings.HasSuffix(c.file, ".seg") || !c.writes("xxxxxxxx") })
	require.GreaterOrEqual(t, len(parts), 2)
	for _, part := range parts {
		require.True(t, slices.ContainsFunc(calls, func(c systemCall) bool {
			return c.syncs(part.file) && c.began > part.ended && c.ended < calls[receipt].began
		}))
	}
}

func TestSyncErrorYieldsNoReceipt(t *testing.T) {
	s := startTracedServer(t)
	require.NoError(t, s.send("confirmed"))
	segments, err := filepath.Glob(filepath.Join(s.dataDir, "bookie", "*.seg"))
	require.NoError(t, err)
	require.NotEmpty(t, segments)
	s.trace("-e trace=write,pwrite64,pwritev,fsync,fdatasync -e inject=fsync,fdatasync:error=EIO -P " + strings.Join(segments, " -P "))
	require.Error(t, s.send("unsynced"))
	select {
	case <-s.ended:
	case <-time.After(patience):
		require.FailNow(t, "the server went on after a failed sync")
	}
	calls := s.calls()
	write := slices.IndexFunc(calls, func(c systemCall) bool { return c.writes("unsynced") })
	require.GreaterOrEqual(t, write, 0)
	require.True(t, slices.ContainsFunc(calls[write:], func(c systemCall) bool { return strings.Contains(c.text, "(INJECTED)") }))
	require.Contains(t, s.log.String(), "input/output error")

	restarted := &server{t: t, dataDir: s.dataDir, address: anyPort}
	restarted.start()
	require.Zero(t, geminga(t, "", "produce", topic, "-m", "later", "--url", restarted.url()).code)
	require.Equal(t, "confirmed\nlater\n", geminga(t, "", "consume", topic, "-s", "keeper", "-n", "2", "--url", restarted.url()).stdout)
}
