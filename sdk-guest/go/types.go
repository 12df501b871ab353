package weirlog

// A Record is a Kafka record. A nil slice is null, which differs from empty. The record and its
// bytes are reused, so copy what you keep.
type Record struct {
	Key []byte
	// Value is nil in a tombstone.
	Value   []byte
	Headers []Header
	// TimestampMs is in milliseconds since the Unix epoch.
	TimestampMs int64
	// Offset is -1 on the produce path.
	Offset int64
	// Seed stands in for randomness. Copies of a record share it, if the topic has dedup.
	Seed uint64
}

// A Header is a name, which may repeat, and a value, which may be nil.
type Header struct {
	Key, Value []byte
}

// Header gives the value of the last header with this name, or nil.
func (record *Record) Header(name string) []byte {
	for i := len(record.Headers) - 1; i >= 0; i-- {
		if string(record.Headers[i].Key) == name {
			return record.Headers[i].Value
		}
	}
	return nil
}

// Partitions is what a partitioner knows of the topic.
type Partitions struct {
	// Count is at least one.
	Count uint32
	// Chosen is the one that the client sent the record to.
	Chosen uint32
}

// BySeed gives an even spread for records that have nothing to hash.
func (partitions Partitions) BySeed(record *Record) uint32 {
	return uint32(record.Seed % uint64(partitions.Count))
}

// A Decision is what becomes of a record that is not rejected.
type Decision uint32

// The decisions.
const (
	// Accept sends the record on to the next stage.
	Accept Decision = iota
	// Drop discards it, and leaves no dead letter.
	Drop
)

// A Rejection is why a record became a dead letter.
type Rejection struct {
	Stage  Kind
	Reason string
}

// A Log is a partition, as a retention plugin sees it.
type Log struct {
	NowMs int64
	// StartOffset is the present log start, and EndOffset the highest that is allowed.
	StartOffset, EndOffset int64
	// Segments are in order, oldest first.
	Segments []Segment
	// Committed has the next offset that each consumer group will read.
	Committed map[string]int64
}

// A Segment is a piece of a log. Event times are its records', and append times the broker's.
type Segment struct {
	FirstOffset, LastOffset     int64
	SizeBytes                   uint64
	MinEventMs, MaxEventMs      int64
	FirstAppendMs, LastAppendMs int64
}

// A Standing is how a record stands in compaction.
type Standing interface {
	isStanding()
}

// KeepRecord stays, and removes no other.
type KeepRecord struct{}

// DropRecord goes.
type DropRecord struct{}

// A Rank competes with the others of its group.
type Rank struct {
	// Group has up to 256 bytes, or is nil for the record's key.
	Group []byte
	// Rank is better when higher. The later record wins a tie.
	Rank int64
	// Keep is how many of the group stay: at least one.
	Keep uint32
}

func (KeepRecord) isStanding() {}
func (DropRecord) isStanding() {}
func (Rank) isStanding()       {}
