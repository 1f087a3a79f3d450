// Package kafka copies a Kafka topic into a topic of Geminga, each record once and each partition in order.
//
// A Kafka partition has a lasting producer name, and a record's offset is its sequence id. What has
// been copied is therefore known from the same write that stored it, and no duplicate depends on
// anything else. The progress topic only serves to notice loss, and the peers only to share the work.
package kafka

import (
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"time"

	"geminga/impl/wire"
)

// Config describes a source. Instances that have the same Name, Input and Output share its work.
type Config struct {
	Cluster Cluster
	Name    string
	Input   string // Kafka's topic.
	Output  string // Geminga's.
	// SkipLost logs the records that cannot be copied and goes on, where Run would end with errLost.
	SkipLost bool
	Log      *slog.Logger

	beat time.Duration // Zero means defaultBeat.
}

// Every period is a number of beats, so that a test can hurry them all.
const (
	defaultBeat       = time.Second
	beatsToAbsence    = 5  // Of a peer that is not heard.
	beatsToCheckpoint = 10 // Between two writes of a partition's progress.
	beatsToComplaint  = 30 // Between two logs of one trouble.
)

// Trying again would not help with these.
var (
	// errLost means that some records cannot be copied: Kafka has deleted them, or they are too large.
	errLost = errors.New("records would be lost")
	// errReplaced means that Kafka's offsets no longer name the records that were copied under them.
	errReplaced = errors.New("the Kafka topic is not the one that was being copied")

	errUnreadable = errors.New("unreadable records")
)

type (
	partitionID int32
	offset      int64
)

const noOffset offset = -1

// LogValue shows noOffset as what it means to a copier.
func (o offset) LogValue() slog.Value {
	if o == noOffset {
		return slog.StringValue("earliest")
	}
	return slog.Int64Value(int64(o))
}

// Check finds the mistakes that need no connection.
func (c *Config) Check() error {
	// A name has no dot, so that the parts of a producer's name cannot run into each other.
	if !regexp.MustCompile(`^[\w-]{1,64}$`).MatchString(c.Name) {
		return fmt.Errorf("the name %q is not 1 to 64 letters, digits, dashes and underscores", c.Name)
	}
	if !regexp.MustCompile(`^[\w.-]{1,249}$`).MatchString(c.Input) {
		return fmt.Errorf("%q is not the name of a Kafka topic", c.Input)
	}
	output, err := wire.ParseTopic(c.Output)
	if err != nil {
		return err
	}
	if !output.Persistent() {
		return fmt.Errorf("%s stores nothing, so it cannot tell which records it has", output)
	}
	_, err = c.Cluster.options()
	return err
}

// producerName ends in a role that has no dot: a partition's number, or the name of a register.
func (c *Config) producerName(role string) string {
	return wire.ConnectorPrefix + "kafka." + c.Name + "." + c.Input + "." + role
}

func replaced(format string, args ...any) error {
	return fmt.Errorf("%w: %s. To copy all that it holds now, give the source a new --name", errReplaced, fmt.Sprintf(format, args...))
}
