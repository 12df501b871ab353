import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.stream.Stream;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.clients.consumer.RoundRobinAssignor;
import org.apache.kafka.clients.consumer.StickyAssignor;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RebalanceInProgressException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Drives Apache Kafka's Java client, as harness/drivers.py describes. */
final class Driver implements ConsumerRebalanceListener {
  private static final String NULL = "NULL";
  private static final Map<String, Class<?>> ASSIGNORS =
      Map.of(
          "range", RangeAssignor.class,
          "roundrobin", RoundRobinAssignor.class,
          "sticky", StickyAssignor.class,
          "cooperative-sticky", CooperativeStickyAssignor.class);

  private Driver() {}

  public static void main(String[] args) throws InterruptedException, ExecutionException {
    Map<String, Object> config = new HashMap<>(Map.of("bootstrap.servers", args[1]));
    var words = Stream.of(args).skip(3).map(each -> each.split("=", 2));
    words.filter(word -> word.length == 2).forEach(word -> config.put(word[0], word[1]));
    if (config.containsKey("sasl.username")) {
      translateLogin(config);
    }
    if (args[0].equals("produce")) {
      produce(config, args[2]);
      return;
    }
    if (args[0].equals("transact")) {
      Transactor.run(config, List.of(args).subList(2, args.length));
      return;
    }
    config.put("group.id", args[3]);
    config.putIfAbsent("auto.offset.reset", "earliest");
    config.computeIfPresent(
        "partition.assignment.strategy", (setting, name) -> ASSIGNORS.get(name).getName());
    consume(config, args[2]);
  }

  private static void translateLogin(Map<String, Object> config) {
    config.put("ssl.truststore.type", "PEM");
    config.put("ssl.truststore.location", config.remove("ssl.ca.location"));
    boolean isPlain = config.get("sasl.mechanism").equals("PLAIN");
    config.put(
        "sasl.jaas.config",
        "org.apache.kafka.common.security.%s required username=\"%s\" password=\"%s\";"
            .formatted(
                isPlain ? "plain.PlainLoginModule" : "scram.ScramLoginModule",
                config.remove("sasl.username"),
                config.remove("sasl.password")));
  }

  private static void produce(Map<String, Object> config, String topic)
      throws InterruptedException, ExecutionException {
    var text = new StringSerializer();
    try (var producer = new KafkaProducer<>(config, text, text)) {
      List<Future<RecordMetadata>> outcomes = new ArrayList<>();
      for (String line : inputLines()) {
        if (line.isEmpty()) {
          producer.flush();
        } else {
          String[] words = line.split(" ");
          var record = new ProducerRecord<>(topic, decode(words[0]), decode(words[1]));
          outcomes.add(producer.send(record));
        }
      }
      for (Future<RecordMetadata> outcome : outcomes) {
        outcome.get();
      }
    }
  }

  private static void consume(Map<String, Object> config, String topic) {
    Future<?> input = CompletableFuture.runAsync(Driver::inputLines);
    var text = new StringDeserializer();
    try (var consumer = new KafkaConsumer<>(config, text, text)) {
      consumer.subscribe(List.of(topic), new Driver());
      while (!input.isDone()) {
        var records = consumer.poll(Duration.ofMillis(100));
        for (var each : records) {
          report("record", each.partition(), each.offset(), each.key(), each.value());
        }
        if (!records.isEmpty() && "false".equals(config.get("enable.auto.commit"))) {
          commit(consumer, records);
        }
      }
    }
  }

  private static void commit(KafkaConsumer<?, ?> consumer, ConsumerRecords<?, ?> records) {
    try {
      var offsets = records.nextOffsets();
      consumer.commitSync(offsets);
      offsets.forEach((at, next) -> report("committed", at.partition(), next.offset()));
    } catch (CommitFailedException | RebalanceInProgressException refusal) {
      System.err.println(refusal);
    }
  }

  @Override
  public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
    partitions.forEach(each -> report("assigned", each.partition()));
  }

  @Override
  public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
    partitions.forEach(each -> report("revoked", each.partition()));
  }

  static void report(Object... words) {
    System.out.println(
        String.join(" ", Stream.of(words).map(word -> Objects.toString(word, NULL)).toList()));
  }

  private static List<String> inputLines() {
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    return input.lines().toList();
  }

  static String decode(String word) {
    return word.equals(NULL) ? null : word;
  }
}
