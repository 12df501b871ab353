package weirlog

// The functions that the host calls.

import (
	"fmt"
	"os"
	"path"
	"runtime"
	"strings"
)

//go:wasmexport weirlog_v1_kind
func kind() uint32 {
	defer explainPanic()
	if registered.plugin == nil {
		panic("no plugin is registered; call weirlog.Register from init")
	}
	return uint32(registered.kind)
}

//go:wasmexport weirlog_v1_configure
func configure(address, length, refusal uint32) int32 {
	defer explainPanic()
	if err := Configure(registered.plugin, string(span{address, length}.bytes())); err != nil {
		*at[span](refusal) = keep([]byte(err.Error()))
		return -1
	}
	return int32(registered.fields)
}

//go:wasmexport weirlog_v1_call
func answer(address uint32) {
	defer explainPanic()
	clear(kept)
	kept = kept[:0]
	switch call := at[callRow](address); call.op {
	case opPlace:
		place(call, registered.plugin.(Partitioner))
	case opIdentify:
		identify(call, registered.plugin.(Dedup))
	case opValidate:
		validate(call, registered.plugin.(DeadLetter))
	case opRoute:
		route(call)
	case opCompact:
		compact(call, registered.plugin.(Compaction))
	case opRetain:
		retain(call, registered.plugin.(Retention))
	}
}

var current Record

func (row *recordRow) readBeyondKey() {
	current.Value, current.Headers = row.value.bytes(), current.Headers[:0]
	for i := range row.headerCount {
		header := at[headerRow](row.headers + 16*i)
		current.Headers = append(current.Headers, Header{header.key.bytes(), header.value.bytes()})
	}
}

// Calls decide with each record and its verdict, and turns an error into a rejection.
func each(call *callRow, decide func(index uint32, verdict *verdictRow) error) {
	for index := range call.records.count {
		row, verdict := call.records.row(index), call.verdicts.row(index)
		current.Key = row.key.bytes()
		current.TimestampMs, current.Offset, current.Seed = row.timestampMs, row.offset, row.seed
		row.readBeyondKey()
		if err := decide(index, verdict); err != nil {
			verdict.reject(err)
		}
	}
}

func (verdict *verdictRow) reject(err error) {
	*verdict = verdictRow{tag: tagReject, bytes: keep([]byte(err.Error()))}
}

// Calls are costly in WebAssembly, and a partitioner does little else, so it has a loop of its own.
func place(call *callRow, plugin Partitioner) {
	for index := range call.records.count {
		row, verdict := call.records.row(index), call.verdicts.row(index)
		current.Key = row.key.bytes()
		current.TimestampMs, current.Offset, current.Seed = row.timestampMs, row.offset, row.seed
		if registered.fields > Key {
			row.readBeyondKey()
		}
		partition, err := plugin.Place(&current, call.partitions)
		verdict.tag, verdict.number = tagPartition, partition
		if err != nil {
			verdict.reject(err)
		}
	}
}

func identify(call *callRow, plugin Dedup) {
	each(call, func(_ uint32, verdict *verdictRow) error {
		id, err := plugin.ID(&current)
		verdict.tag = tagPass
		if id != nil {
			verdict.tag, verdict.bytes = tagID, keep(id)
		}
		return err
	})
}

func validate(call *callRow, plugin DeadLetter) {
	each(call, func(_ uint32, verdict *verdictRow) error {
		decision, err := plugin.Check(&current)
		verdict.tag = tagPass
		if decision == Drop {
			verdict.tag = tagDrop
		}
		return err
	})
}

func route(call *callRow) {
	topics := make([]string, call.topics.count)
	for i := range call.topics.count {
		topics[i] = string(call.topics.row(i).bytes())
	}
	each(call, func(index uint32, verdict *verdictRow) error {
		verdict.tag = tagTopic
		if router, ok := registered.plugin.(Router); ok {
			row := call.rejections.row(index)
			rejection := Rejection{row.stage, string(row.reason.bytes())}
			verdict.number = uint32(router.Route(&current, rejection, topics))
		}
		return nil
	})
}

func compact(call *callRow, plugin Compaction) {
	each(call, func(_ uint32, verdict *verdictRow) error {
		standing, err := plugin.Standing(&current)
		switch it := standing.(type) {
		case KeepRecord:
			verdict.tag = tagKeep
		case DropRecord:
			verdict.tag = tagDrop
		case Rank:
			*verdict = verdictRow{tagRank, it.Keep, keep(it.Group), it.Rank}
		}
		return err
	})
}

func retain(call *callRow, plugin Retention) {
	log := Log{call.nowMs, call.startOffset, call.endOffset, nil, map[string]int64{}}
	for i := range call.segments.count {
		log.Segments = append(log.Segments, *call.segments.row(i))
	}
	for i := range call.groups.count {
		group := call.groups.row(i)
		log.Committed[string(group.name.bytes())] = group.committed
	}
	verdict := call.verdicts.row(0)
	if start, err := plugin.Start(&log); err != nil {
		verdict.reject(err)
	} else {
		verdict.tag, verdict.wide = tagStart, start
	}
}

// Go keeps a stack of its own, which the host cannot walk.
func explainPanic() {
	cause := recover()
	if cause == nil {
		return
	}
	text := "panic: " + strings.ReplaceAll(fmt.Sprint(cause), "\n", " ") + "\n"
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if frame.Function != "" && !strings.HasPrefix(frame.Function, "runtime.") {
			text += fmt.Sprintf("    at %s (%s:%d)\n", frame.Function, path.Base(frame.File), frame.Line)
		}
	}
	fmt.Fprint(os.Stderr, text)
	os.Exit(2)
}
