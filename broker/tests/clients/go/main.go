// Drives franz-go, sarama and kafka-go, as harness/drivers.py describes. The first argument names
// the client.
package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
)

const null = "NULL"

type record struct{ key, value []byte }

// A job is what the command line asks for.
type job struct {
	brokers  []string
	topic    string
	group    string
	settings map[string]string
}

func (job job) readsCommitted() bool {
	return job.settings["isolation.level"] == "read_committed"
}

type client interface {
	// produce sends each batch once the one before it has been sent.
	produce(job job, batches [][]record) error
	// consume is a member of the group until the context ends.
	consume(ctx context.Context, job job) error
}

var clients = map[string]client{
	"franz-go": franzGo{},
	"sarama":   saramaClient{},
	"kafka-go": kafkaGo{},
}

func main() {
	if err := run(clients[os.Args[1]], os.Args[2], os.Args[3:]); err != nil {
		log.Fatal(err)
	}
}

func run(client client, command string, args []string) error {
	if command == "transact" {
		return transact(args)
	}
	job := job{brokers: strings.Split(args[0], ","), topic: args[1], settings: map[string]string{}}
	for _, word := range args[2:] {
		if name, value, isSetting := strings.Cut(word, "="); isSetting {
			job.settings[name] = value
		}
	}
	if command == "produce" {
		batches, err := readBatches()
		if err != nil {
			return err
		}
		return client.produce(job, batches)
	}

	job.group = args[2]
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	return client.consume(ctx, job)
}

func readBatches() ([][]record, error) {
	var batches [][]record
	var batch []record
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		if key, value, found := strings.Cut(lines.Text(), " "); found {
			batch = append(batch, record{decode(key), decode(value)})
		} else {
			batches, batch = append(batches, batch), nil
		}
	}
	return batches, lines.Err()
}

func printRecord(partition int, offset int64, key, value []byte) {
	fmt.Println("record", partition, offset, encode(key), encode(value))
}

func encode(content []byte) string {
	if content == nil {
		return null
	}
	return string(content)
}

func decode(word string) []byte {
	if word == null {
		return nil
	}
	return []byte(word)
}
