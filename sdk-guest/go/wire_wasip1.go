package weirlog

// The layouts of Weirlog's plugin ABI, and all access to the memory that the host writes.

import "unsafe"

const (
	opValidate = iota + 1
	opIdentify
	opPlace
	opRoute
	opCompact
	opRetain
)

const (
	tagPass = iota + 1
	tagDrop
	tagReject
	tagID
	tagPartition
	tagTopic
	tagKeep
	tagRank
	tagStart
)

type span struct{ address, length uint32 }

type table[T any] struct{ address, count, stride uint32 }

type callRow struct {
	_, op                         uint32
	records                       table[recordRow]
	verdicts                      table[verdictRow]
	partitions                    Partitions
	rejections                    table[rejectionRow]
	topics                        table[span]
	segments                      table[Segment]
	groups                        table[groupRow]
	nowMs, startOffset, endOffset int64
}

type recordRow struct {
	key, value           span
	headers, headerCount uint32
	timestampMs, offset  int64
	seed                 uint64
}

type headerRow struct{ key, value span }

type verdictRow struct {
	tag, number uint32
	bytes       span
	wide        int64
}

type rejectionRow struct {
	reason span
	stage  Kind
}

type groupRow struct {
	name      span
	committed int64
}

var (
	// Every address that the host passes lies in this buffer.
	buffer unsafe.Pointer
	// What the latest verdicts point to, which the host reads after the call has returned.
	kept [][]byte
)

//go:wasmexport weirlog_v1_buffer
func grantBuffer(size uint32) uint32 {
	// With a byte to spare, an empty span at the end still points into it.
	buffer = unsafe.Pointer(unsafe.SliceData(make([]byte, size+1)))
	return uint32(uintptr(buffer))
}

func at[T any](address uint32) *T {
	return (*T)(unsafe.Add(buffer, address-uint32(uintptr(buffer))))
}

func (t *table[T]) row(index uint32) *T {
	return at[T](t.address + index*t.stride)
}

func (s span) bytes() []byte {
	if s.address == 0 {
		return nil
	}
	return (*[1 << 31]byte)(unsafe.Pointer(at[byte](s.address)))[:s.length:s.length]
}

// Copies, since the plugin may reuse its bytes for the next record. Nil stays null.
func keep(data []byte) span {
	if data == nil {
		return span{}
	}
	// The spare byte gives even an empty copy an address.
	copied := append(make([]byte, 0, len(data)+1), data...)
	kept = append(kept, copied)
	return span{uint32(uintptr(unsafe.Pointer(unsafe.SliceData(copied)))), uint32(len(data))}
}
