import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Branched;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Named;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.streams.state.WindowStore;

/**
 * The dns job as Kafka Streams does it, exactly once. It scans each event once, builds no tree,
 * repartitions once and keeps its ids in memory. Arguments: the bootstrap servers, the input topic
 * and a folder for state.
 */
public final class DnsJob {
    private static final JsonFactory JSON = new JsonFactory();
    private static final Duration WINDOW = Duration.ofHours(1);
    private static final String SEEN = "seen";
    private static final byte[] PRESENT = {1};

    private DnsJob() {}

    /** Keys a valid event by its host and puts its uid in a header. Any other gets no key. */
    private static final class Validate extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
        @Override
        public void process(Record<byte[], byte[]> event) {
            byte[] uid = null;
            byte[] host = null;
            boolean hasQuery = false;
            try (JsonParser parser = JSON.createParser(event.value())) {
                parser.nextToken();
                for (String name; (name = parser.nextFieldName()) != null; parser.skipChildren()) {
                    JsonToken value = parser.nextToken();
                    switch (name) {
                        case "uid" -> uid = parser.getText().getBytes(StandardCharsets.UTF_8);
                        case "id.orig_h" -> host = parser.getText().getBytes(StandardCharsets.UTF_8);
                        case "query" -> hasQuery = value != JsonToken.VALUE_NULL;
                        default -> { }
                    }
                }
            } catch (IOException malformed) {
                hasQuery = false;
            }
            event.headers().add("uid", uid);
            context().forward(event.withKey(hasQuery && uid != null ? host : null));
        }
    }

    private static final class Dedup extends ContextualFixedKeyProcessor<byte[], byte[], byte[]> {
        private WindowStore<Bytes, byte[]> seen;

        @Override
        public void process(FixedKeyRecord<byte[], byte[]> event) {
            if (seen == null) {
                seen = context().getStateStore(SEEN);
            }
            Bytes uid = Bytes.wrap(event.headers().lastHeader("uid").value());
            // With one window an hour, a lookup reads two of them and not one for each millisecond.
            long hour = event.timestamp() - event.timestamp() % WINDOW.toMillis();
            if (seen.fetch(uid, hour) == null && seen.fetch(uid, hour - WINDOW.toMillis()) == null) {
                seen.put(uid, PRESENT, hour);
                context().forward(event);
            }
        }
    }

    public static void main(String[] args) {
        String topic = args[1];
        StreamsBuilder builder = new StreamsBuilder();
        builder.addStateStore(Stores.windowStoreBuilder(
                Stores.inMemoryWindowStore(SEEN, WINDOW.multipliedBy(2), WINDOW, false),
                Serdes.Bytes(),
                Serdes.ByteArray()));
        Map<String, KStream<byte[], byte[]>> events = builder.<byte[], byte[]>stream(topic)
                .process(Validate::new)
                .split(Named.as("is-"))
                .branch((host, event) -> host != null, Branched.as("valid"))
                .defaultBranch(Branched.as("invalid"));
        events.get("is-invalid").to(topic + ".dlq");
        events.get("is-valid").repartition().processValues(Dedup::new, SEEN).to(topic + ".out");

        Properties settings = new Properties();
        settings.put(StreamsConfig.APPLICATION_ID_CONFIG, topic);
        settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, args[0]);
        settings.put(StreamsConfig.STATE_DIR_CONFIG, args[2]);
        settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
        settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.ByteArraySerde.class);
        settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.ByteArraySerde.class);
        // Both spare CPU, at some cost in latency.
        settings.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, 500);
        settings.put(StreamsConfig.producerPrefix("batch.size"), 256 << 10);
        new KafkaStreams(builder.build(), settings).start();
    }
}
