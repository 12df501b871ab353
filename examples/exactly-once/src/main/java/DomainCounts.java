import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.UncheckedIOException;
import java.util.Properties;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;

/**
 * Counts DNS lookups by domain, and forwards each one, both exactly once. Nothing here is
 * particular to Weirlog. Each argument is a setting of Kafka Streams, as NAME=VALUE.
 */
public final class DomainCounts {
    private static final ObjectMapper JSON = new ObjectMapper();

    private DomainCounts() {}

    private static Topology topology() {
        StreamsBuilder builder = new StreamsBuilder();
        // The topic's pipeline has removed resends and broken events, so there are no checks here.
        KStream<String, String> lookups = builder.stream("dns");
        KStream<String, String> byDomain = lookups.selectKey((key, lookup) -> domain(lookup));

        byDomain.to("answers");

        byDomain.groupByKey(Grouped.as("by-domain"))
                .count(Materialized.as("counts"))
                .toStream()
                .map((domain, count) -> KeyValue.pair(domain, total(domain, count)))
                .to("domains");
        return builder.build();
    }

    /** The last two labels of the name that was looked up. */
    private static String domain(String lookup) {
        try {
            String name = JSON.readTree(lookup).get("query").asText();
            return name.substring(name.lastIndexOf('.', name.lastIndexOf('.') - 1) + 1);
        } catch (JsonProcessingException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static String total(String domain, long count) {
        return JSON.createObjectNode().put("domain", domain).put("lookups", count).toString();
    }

    private static Properties settings(String[] args) {
        Properties settings = new Properties();
        settings.put(StreamsConfig.APPLICATION_ID_CONFIG, "domain-counts");
        settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, "127.0.0.1:9092");
        settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
        settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        for (String arg : args) {
            String[] parts = arg.split("=", 2);
            if (parts.length != 2) {
                throw new IllegalArgumentException("expected NAME=VALUE, but got " + arg);
            }
            settings.put(parts[0], parts[1]);
        }
        return settings;
    }

    public static void main(String[] args) throws InterruptedException {
        KafkaStreams streams = new KafkaStreams(topology(), settings(args));
        CountDownLatch failed = new CountDownLatch(1);
        streams.setStateListener((state, before) -> {
            System.out.println(state);
            if (state == KafkaStreams.State.ERROR) {
                failed.countDown();
            }
        });
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
        failed.await();
        System.exit(1);
    }
}
