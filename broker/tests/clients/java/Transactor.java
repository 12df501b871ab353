import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.InvalidProducerEpochException;
import org.apache.kafka.common.errors.ProducerFencedException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Drives the Java client's transactions, as harness/transactor.py describes. */
final class Transactor {
  private final KafkaProducer<String, String> producer;
  private final Map<TopicPartition, Long> firstTaken = new HashMap<>();
  private KafkaConsumer<String, String> consumer;

  private Transactor(Map<String, Object> common, String id, String timeoutMs) {
    Map<String, Object> config = new HashMap<>(common);
    config.put("transactional.id", id);
    config.put("transaction.timeout.ms", timeoutMs);
    config.put("linger.ms", 1000);
    producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
  }

  /** The arguments are ID TIMEOUT_MS [TOPIC GROUP]. */
  static void run(Map<String, Object> common, List<String> args) throws InterruptedException {
    var transactor = new Transactor(common, args.get(0), args.get(1));
    if (args.size() > 2) {
      transactor.subscribe(common, args.get(2), args.get(3));
    }
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (var lines = input.lines().iterator(); lines.hasNext(); ) {
      try {
        transactor.obey(lines.next().split(" "));
        Driver.report("ok");
      } catch (KafkaException | ExecutionException error) {
        error.printStackTrace();
        Driver.report(isFencing(error) ? "fenced" : "failed", error);
      }
    }
  }

  private void subscribe(Map<String, Object> common, String topic, String group) {
    Map<String, Object> config = new HashMap<>(common);
    config.put("group.id", group);
    config.put("auto.offset.reset", "earliest");
    config.put("enable.auto.commit", false);
    config.put("isolation.level", "read_committed");
    config.put("max.poll.records", 1);
    consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
    consumer.subscribe(List.of(topic));
  }

  private void obey(String[] words) throws InterruptedException, ExecutionException {
    switch (words[0]) {
      case "init" -> producer.initTransactions();
      case "begin" -> {
        producer.beginTransaction();
        firstTaken.clear();
      }
      case "send" -> send(words);
      case "take" -> take(Integer.parseInt(words[1]));
      case "commit" -> producer.commitTransaction();
      case "abort" -> {
        producer.abortTransaction();
        firstTaken.forEach((partition, offset) -> consumer.seek(partition, offset));
      }
      default -> throw new IllegalArgumentException("there is no command " + words[0]);
    }
  }

  private void send(String[] words) throws InterruptedException, ExecutionException {
    List<Future<RecordMetadata>> outcomes = new ArrayList<>();
    for (int at = 2; at < words.length; at += 3) {
      String key = Driver.decode(words[at + 1]);
      String value = Driver.decode(words[at + 2]);
      outcomes.add(
          producer.send(new ProducerRecord<>(words[1], Integer.valueOf(words[at]), key, value)));
    }
    producer.flush();
    for (Future<RecordMetadata> outcome : outcomes) {
      outcome.get();
    }
  }

  private void take(int count) {
    Map<TopicPartition, OffsetAndMetadata> next = new HashMap<>();
    for (int taken = 0; taken < count; ) {
      for (var each : consumer.poll(Duration.ofMillis(100))) {
        Driver.report("record", each.partition(), each.offset(), each.key(), each.value());
        var partition = new TopicPartition(each.topic(), each.partition());
        firstTaken.putIfAbsent(partition, each.offset());
        next.put(partition, new OffsetAndMetadata(each.offset() + 1, each.leaderEpoch(), ""));
        taken++;
      }
    }
    producer.sendOffsetsToTransaction(next, consumer.groupMetadata());
  }

  private static boolean isFencing(Throwable error) {
    return error instanceof ProducerFencedException
        || error instanceof InvalidProducerEpochException
        || (error != null && isFencing(error.getCause()));
  }
}
