import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.utils.Utils;

/**
 * Drives Apache Kafka's Java client for harness/java.py.
 *
 * <p>A record is a line of words: its key, its value, then each header's name and value. A word is
 * "x" and the bytes in hex, or "null".
 */
final class JavaClient {
  private static final HexFormat HEX = HexFormat.of();

  private JavaClient() {}

  public static void main(String[] args) throws InterruptedException, ExecutionException {
    switch (args[0]) {
      case "place" -> place(Integer.parseInt(args[1]));
      case "produce" -> produce(args[1], args[2], Integer.parseInt(args[3]), args[4], args[5]);
      case "consume" -> consume(args[1], args[2]);
      case "tail" -> tail(args[1], args[2], Integer.parseInt(args[3]));
      default -> throw new IllegalArgumentException(args[0] + " is not a command");
    }
  }

  /** Prints the partition that the default partitioner gives to each key. */
  private static void place(int partitions) {
    for (String key : inputLines()) {
      System.out.println(Utils.toPositive(Utils.murmur2(decode(key))) % partitions);
    }
  }

  private static void produce(
      String bootstrap, String topic, int partition, String codec, String acks)
      throws InterruptedException, ExecutionException {
    Map<String, Object> config =
        Map.of("bootstrap.servers", bootstrap, "compression.type", codec, "acks", acks);
    var bytes = new ByteArraySerializer();
    try (var producer = new KafkaProducer<>(config, bytes, bytes)) {
      List<Future<RecordMetadata>> outcomes = new ArrayList<>();
      for (String line : inputLines()) {
        String[] words = line.split(" ");
        var record = new ProducerRecord<>(topic, partition, decode(words[0]), decode(words[1]));
        for (int at = 2; at < words.length; at += 2) {
          String name = new String(decode(words[at]), StandardCharsets.UTF_8);
          record.headers().add(name, decode(words[at + 1]));
        }
        outcomes.add(producer.send(record));
      }
      for (Future<RecordMetadata> outcome : outcomes) {
        outcome.get();
      }
    }
  }

  /** Prints every record, and ends once its position on each partition is the end offset. */
  private static void consume(String bootstrap, String topic) {
    try (var consumer = consumer(bootstrap)) {
      List<TopicPartition> partitions = assignFromStart(consumer, topic);
      Map<TopicPartition, Long> ends = consumer.endOffsets(partitions);
      while (partitions.stream().anyMatch(each -> consumer.position(each) < ends.get(each))) {
        consumer.poll(Duration.ofMillis(100)).forEach(JavaClient::print);
      }
    }
  }

  /** Prints each record's partition, offset and value as text, and ends after that many. */
  private static void tail(String bootstrap, String topic, int count) {
    try (var consumer = consumer(bootstrap)) {
      assignFromStart(consumer, topic);
      for (int seen = 0; seen < count; ) {
        for (var record : consumer.poll(Duration.ofMillis(100))) {
          String value = new String(record.value(), StandardCharsets.UTF_8);
          System.out.println(record.partition() + " " + record.offset() + " " + value);
          seen++;
        }
      }
    }
  }

  private static KafkaConsumer<byte[], byte[]> consumer(String bootstrap) {
    Map<String, Object> config =
        Map.of("bootstrap.servers", bootstrap, "auto.offset.reset", "none");
    var bytes = new ByteArrayDeserializer();
    return new KafkaConsumer<>(config, bytes, bytes);
  }

  private static List<TopicPartition> assignFromStart(KafkaConsumer<?, ?> consumer, String topic) {
    List<TopicPartition> partitions =
        consumer.partitionsFor(topic).stream()
            .map(info -> new TopicPartition(topic, info.partition()))
            .toList();
    consumer.assign(partitions);
    consumer.seekToBeginning(partitions);
    return partitions;
  }

  private static void print(ConsumerRecord<byte[], byte[]> record) {
    var line = new StringJoiner(" ");
    line.add(record.partition() + " " + record.offset() + " " + record.timestamp());
    line.add(encode(record.key())).add(encode(record.value()));
    for (Header header : record.headers()) {
      line.add(encode(header.key().getBytes(StandardCharsets.UTF_8))).add(encode(header.value()));
    }
    System.out.println(line);
  }

  private static List<String> inputLines() {
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.US_ASCII));
    return input.lines().toList();
  }

  private static String encode(byte[] bytes) {
    return bytes == null ? "null" : "x" + HEX.formatHex(bytes);
  }

  private static byte[] decode(String word) {
    return word.equals("null") ? null : HEX.parseHex(word.substring(1));
  }
}
