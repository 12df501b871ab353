package main

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A source makes the record that has a number, and knows it again when it is read.
type source interface {
	fill(record *kgo.Record, number int64, planned time.Duration)
	identify(record *kgo.Record) (number int64, planned time.Duration)
	// stored is how many of the first records a reader should find.
	stored(records int64) int64
	// recordBytes is about what one takes in a batch.
	recordBytes() int
}

func newSource(spec Spec) source {
	if spec.Lines != "" {
		return newLookups(spec.Lines)
	}
	return newSynthetic(spec)
}

const (
	stampBytes = 16
	keyBytes   = 8
	idBytes    = 36
	// The most that a batch adds to a small record: lengths, deltas and attributes.
	framingBytes = 10
)

// synthetic records hold their number, their planned time, and text that lz4 about halves.
type synthetic struct {
	valueBytes int
	text       []byte
	// For each partition, a key that murmur2 places there. With these, each record has an id too.
	keys [][]byte
}

func newSynthetic(spec Spec) *synthetic {
	s := &synthetic{valueBytes: max(spec.RecordBytes, stampBytes)}
	random := rand.New(rand.NewPCG(1, 2))
	for len(s.text) < 1<<20+s.valueBytes {
		s.text = fmt.Appendf(s.text, `{"customer":%d,"status":"paid","trace":"%x"}`, random.IntN(1e4), random.Uint64())
	}
	if spec.Keyed {
		s.keys = make([][]byte, spec.Partitions)
		murmur2 := kgo.StickyKeyPartitioner(nil).ForTopic(spec.Topic)
		for try := range 100 * spec.Partitions {
			key := fmt.Appendf(nil, "%0*d", keyBytes, try)
			s.keys[murmur2.Partition(&kgo.Record{Key: key}, spec.Partitions)] = key
		}
	}
	return s
}

func (s *synthetic) fill(record *kgo.Record, number int64, planned time.Duration) {
	value := binary.LittleEndian.AppendUint64(record.Value[:0], uint64(number))
	value = binary.LittleEndian.AppendUint64(value, uint64(planned))
	from := int(number) * s.valueBytes % (1 << 20)
	record.Value = append(value, s.text[from:from+s.valueBytes-stampBytes]...)
	if s.keys != nil {
		if record.Headers == nil {
			record.Headers = []kgo.RecordHeader{{Key: "id"}}
		}
		var id [16]byte
		binary.LittleEndian.PutUint64(id[:], uint64(number)*0x9e3779b97f4a7c15)
		binary.LittleEndian.PutUint64(id[8:], uint64(number))
		record.Key = s.keys[record.Partition]
		record.Headers[0].Value = appendUUID(record.Headers[0].Value[:0], id)
	}
}

func appendUUID(text []byte, id [16]byte) []byte {
	text = hex.AppendEncode(text, id[:4])
	for _, group := range [][]byte{id[4:6], id[6:8], id[8:10], id[10:]} {
		text = hex.AppendEncode(append(text, '-'), group)
	}
	return text
}

func (s *synthetic) identify(record *kgo.Record) (int64, time.Duration) {
	number, planned := binary.LittleEndian.Uint64(record.Value), binary.LittleEndian.Uint64(record.Value[8:])
	return int64(number), time.Duration(planned)
}

func (s *synthetic) stored(records int64) int64 { return records }

func (s *synthetic) recordBytes() int {
	if s.keys != nil {
		return s.valueBytes + framingBytes + keyBytes + len("id") + idBytes + 2
	}
	return s.valueBytes + framingBytes
}

// lookups are Zeek's DNS events, over and over. Each pass puts its number before every uid.
type lookups struct {
	lines [][]byte
	// The first line that has each uid and a query.
	firsts map[string]int
}

var uidField = []byte(`"uid":"`)

func newLookups(path string) *lookups {
	file, err := os.Open(path)
	check(err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	check(err)
	text, err := io.ReadAll(unzipped)
	check(err)
	l := &lookups{bytes.Split(bytes.TrimSpace(text), []byte("\n")), map[string]int{}}
	for index, line := range l.lines {
		if _, known := l.firsts[uid(line)]; !known && bytes.Contains(line, []byte(`"query":"`)) {
			l.firsts[uid(line)] = index
		}
	}
	return l
}

func uid(line []byte) string {
	_, rest, _ := bytes.Cut(line, uidField)
	found, _, _ := bytes.Cut(rest, []byte(`"`))
	return string(found)
}

const passDigits = 4

func (l *lookups) fill(record *kgo.Record, number int64, _ time.Duration) {
	before, after, _ := bytes.Cut(l.lines[int(number)%len(l.lines)], uidField)
	value := append(append(record.Value[:0], before...), uidField...)
	record.Value = append(fmt.Appendf(value, "%0*d", passDigits, int(number)/len(l.lines)), after...)
}

func (l *lookups) identify(record *kgo.Record) (int64, time.Duration) {
	found := uid(record.Value)
	pass, err := strconv.Atoi(found[:passDigits])
	check(err)
	return int64(pass*len(l.lines) + l.firsts[found[passDigits:]]), 0
}

func (l *lookups) stored(records int64) int64 {
	count := int(records) / len(l.lines) * len(l.firsts)
	for _, index := range l.firsts {
		if index < int(records)%len(l.lines) {
			count++
		}
	}
	return int64(count)
}

func (l *lookups) recordBytes() int { return len(l.lines[0]) + passDigits + framingBytes }
