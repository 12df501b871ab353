<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars of a Kafka Connect worker and of MirrorMaker 2, which .ci/kafka installs. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>weirlog</groupId>
  <artifactId>connect-worker</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <properties>
    <!-- Maven Central has no later connect-mirror, and this one does not load in a 4.4.0 worker. -->
    <kafka.version>4.3.2</kafka.version>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>connect-runtime</artifactId>
      <version>${kafka.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>connect-mirror</artifactId>
      <version>${kafka.version}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
