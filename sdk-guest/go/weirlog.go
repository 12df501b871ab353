// Package weirlog is for writing Weirlog plugins in Go.
//
// A plugin is a pointer to a struct that implements [Partitioner], [Dedup], [DeadLetter],
// [Retention] or [Compaction], and is passed to [Register]. Its answer must depend on its input and
// its config alone: the broker may ask again, or ask another instance.
//
// What it prints, with fmt, log or log/slog, goes to the broker's log. An error from a method makes
// the record a dead letter with that reason. In retention and compaction it keeps the data.
package weirlog

import (
	"encoding/json"
	"fmt"
	"strings"
)

// A Partitioner chooses each record's partition.
type Partitioner interface {
	// Place gives a partition below partitions.Count.
	Place(record *Record, partitions Partitions) (uint32, error)
}

// A Dedup derives the id by which the broker finds duplicates.
type Dedup interface {
	// ID gives 1 to 256 bytes, or nil to store the record unchecked.
	ID(record *Record) ([]byte, error)
}

// A DeadLetter validates records. It may also be a [Router].
type DeadLetter interface {
	// Check accepts, drops or rejects a record.
	Check(record *Record) (Decision, error)
}

// A Router chooses among the dead-letter topics, for the dead letters of every stage.
type Router interface {
	// Route gives an index in topics.
	Route(record *Record, rejection Rejection, topics []string) int
}

// A Retention chooses where each partition's log starts.
type Retention interface {
	// Start gives the first offset to keep, from log.StartOffset to log.EndOffset inclusive.
	Start(log *Log) (int64, error)
}

// A Compaction decides which records outlive compaction.
type Compaction interface {
	// Standing gives [KeepRecord], [DropRecord] or a [Rank].
	Standing(record *Record) (Standing, error)
}

// A Preparer does its setup once, after its config is read. An error refuses the config.
type Preparer interface {
	Prepare() error
}

// Kind is the stage that a plugin is for.
type Kind uint32

// The kinds.
const (
	KindPartitioner Kind = iota + 1
	KindDedup
	KindDeadLetter
	KindRetention
	KindCompaction
)

// Fields is a set of the parts of a record.
type Fields uint32

// The parts that a plugin may read. Fewer are faster.
const (
	Key Fields = 1 << iota
	Value
	Headers
)

var registered struct {
	plugin any
	kind   Kind
	fields Fields
}

// Register makes plugin the program's plugin. Call it from init, since main never runs.
//
// The stage's config is decoded into plugin as by encoding/json, so what it holds now are the
// defaults. Of each record it gets only fields, and the others read as nil.
func Register(plugin any, fields Fields) {
	registered.plugin, registered.fields = plugin, fields
	switch plugin.(type) {
	case Partitioner:
		registered.kind = KindPartitioner
	case Dedup:
		registered.kind = KindDedup
	case DeadLetter:
		registered.kind = KindDeadLetter
	case Retention:
		registered.kind = KindRetention
	case Compaction:
		registered.kind = KindCompaction
	default:
		panic(fmt.Sprintf("%T implements none of weirlog's plugin interfaces", plugin))
	}
}

// Configure gives plugin a config as the broker does, for tests. An unknown key is an error.
func Configure(plugin any, configJSON string) error {
	decoder := json.NewDecoder(strings.NewReader(configJSON))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(plugin); err != nil {
		return err
	}
	if preparer, ok := plugin.(Preparer); ok {
		return preparer.Prepare()
	}
	return nil
}
