package weirlog

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"slices"
)

// Murmur2 is the hash that Kafka's Java client applies to keys.
func Murmur2(data []byte) uint32 {
	const m = 0x5bd1e995
	hash := 0x9747b28c ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		word := binary.LittleEndian.Uint32(data) * m
		hash = hash*m ^ (word^word>>24)*m
	}
	if len(data) > 0 {
		if len(data) > 1 {
			hash ^= uint32(data[1]) << 8
		}
		if len(data) > 2 {
			hash ^= uint32(data[2]) << 16
		}
		hash = (hash ^ uint32(data[0])) * m
	}
	hash = (hash ^ hash>>13) * m
	return hash ^ hash>>15
}

// PartitionFor gives the partition that the Java client picks for key. A count of 0 is taken as 1.
func PartitionFor(key []byte, count uint32) uint32 {
	return (Murmur2(key) & 0x7fffffff) % max(count, 1)
}

// NormalizeUUID spells a UUID in lower case with hyphens, and leaves anything else as it is. A UUID
// is 32 hexadecimal digits, with all four hyphens or none, with or without braces.
func NormalizeUUID(id []byte) []byte {
	digits := id
	if len(id) > 2 && id[0] == '{' && id[len(id)-1] == '}' {
		digits = id[1 : len(id)-1]
	}
	if d := digits; len(d) == 36 && d[8] == '-' && d[13] == '-' && d[18] == '-' && d[23] == '-' {
		digits = slices.Concat(d[:8], d[9:13], d[14:18], d[19:23], d[24:])
	}
	if len(digits) != 32 {
		return id
	}
	if _, err := hex.Decode(make([]byte, 16), digits); err != nil {
		return id
	}
	d := bytes.ToLower(digits)
	return bytes.Join([][]byte{d[:8], d[8:12], d[12:16], d[16:20], d[20:]}, []byte("-"))
}
