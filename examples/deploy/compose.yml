# Three nodes with logins and no TLS, which are published on this machine's loopback only.
# Other containers use node-1:9092, and programs on this machine 127.0.0.1:19092.
name: weirlog

x-node: &node
  build: { context: ../.., dockerfile: examples/deploy/Dockerfile }
  restart: on-failure
  stop_grace_period: 2m

x-shared: &shared
  WEIRLOG_LISTEN: 0.0.0.0:9092
  WEIRLOG_CLUSTER_LISTEN: 0.0.0.0:9093
  WEIRLOG_HTTP: 0.0.0.0:9644
  WEIRLOG_VOTERS: 1@node-1:9093,2@node-2:9093,3@node-3:9093
  WEIRLOG_SUPERUSER: admin
  WEIRLOG_SUPERUSER_PASSWORD: ${WEIRLOG_PASSWORD:?choose the password of the user admin}
  WEIRLOG_CLUSTER_SECRET: ${WEIRLOG_CLUSTER_SECRET:?make one with openssl rand -hex 32}

services:
  node-1:
    <<: *node
    environment:
      <<: *shared
      WEIRLOG_NODE_ID: 1
      WEIRLOG_ADVERTISE: node-1:9092
      WEIRLOG_LISTENER: host=0.0.0.0:9094,advertise=127.0.0.1:19092
    ports: ["127.0.0.1:19092:9094", "127.0.0.1:19644:9644"]
    volumes: ["data-1:/var/lib/weirlog"]
  node-2:
    <<: *node
    environment:
      <<: *shared
      WEIRLOG_NODE_ID: 2
      WEIRLOG_ADVERTISE: node-2:9092
      WEIRLOG_LISTENER: host=0.0.0.0:9094,advertise=127.0.0.1:29092
    ports: ["127.0.0.1:29092:9094", "127.0.0.1:29644:9644"]
    volumes: ["data-2:/var/lib/weirlog"]
  node-3:
    <<: *node
    environment:
      <<: *shared
      WEIRLOG_NODE_ID: 3
      WEIRLOG_ADVERTISE: node-3:9092
      WEIRLOG_LISTENER: host=0.0.0.0:9094,advertise=127.0.0.1:39092
    ports: ["127.0.0.1:39092:9094", "127.0.0.1:39644:9644"]
    volumes: ["data-3:/var/lib/weirlog"]

volumes: { data-1: {}, data-2: {}, data-3: {} }
