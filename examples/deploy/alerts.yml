# Prometheus rules for the job "weirlog". docs/operations.md says what to do about each alert.
groups:
  - name: weirlog
    rules:
      - alert: WeirlogNodeDown
        expr: up{job="weirlog"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"

      - alert: WeirlogNoController
        expr: sum by (job) (weirlog_is_controller) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No node leads the metadata quorum"

      - alert: WeirlogPartitionsOffline
        expr: max by (job, topic) (weirlog_offline_partitions) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.topic }} have no leader"

      - alert: WeirlogPartitionsUnderMinimum
        expr: max by (job, topic) (weirlog_under_minimum_partitions) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.topic }} refuse writes"

      - alert: WeirlogPartitionsUnderReplicated
        expr: max by (job, topic) (weirlog_under_replicated_partitions) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.topic }} have a replica that is not in sync"

      - alert: WeirlogElectionsRepeating
        expr: max by (job) (increase(weirlog_controller_elections_total[15m])) > 5
        labels: { severity: warning }
        annotations:
          summary: "The controller keeps changing"

      - alert: WeirlogReplicaFailed
        expr: weirlog_failed_replicas > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use {{ $value }} replicas of {{ $labels.topic }}"

      - alert: WeirlogDataDamaged
        expr: increase(weirlog_damaged_replicas_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has found damage in its files"

      - alert: WeirlogDiskFilling
        expr: weirlog_disk_available_bytes / weirlog_disk_size_bytes < 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of its disk left"

      - alert: WeirlogDiskSlow
        expr: histogram_quantile(0.99, rate(weirlog_sync_duration_seconds_bucket[5m])) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Syncs on {{ $labels.instance }} take {{ $value | humanizeDuration }}"

      - alert: WeirlogPeerUnreachable
        expr: weirlog_peer_up == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} gets no answer from node {{ $labels.peer }}"

      - alert: WeirlogNetworkSlow
        expr: avg_over_time(weirlog_peer_round_trip_seconds[5m]) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A round trip from {{ $labels.instance }} to node {{ $labels.peer }} takes {{ $value | humanizeDuration }}"

      - alert: WeirlogPluginFaults
        expr: sum by (job, topic, stage) (increase(weirlog_stage_faults_total[10m])) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.stage }} plugin of {{ $labels.topic }} is faulting"

      - alert: WeirlogPluginSlow
        expr: rate(weirlog_stage_seconds_total[5m]) > 0.8
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.stage }} plugin of {{ $labels.topic }} takes most of a core on {{ $labels.instance }}"

      - alert: WeirlogOutboxStuck
        expr: max by (job, topic) (weirlog_outbox_age_seconds) > 60
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "Moved records or dead letters of {{ $labels.topic }} have waited {{ $value | humanizeDuration }}"

      - alert: WeirlogDedupMemoryFull
        expr: weirlog_dedup_memory_bytes / weirlog_dedup_memory_limit_bytes > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The id windows on {{ $labels.instance }} are near their budget"

      - alert: WeirlogConsumerStalled
        expr: max by (job, group, topic) (weirlog_group_lag > 0 and changes(weirlog_group_committed_offset[1m]) == 0)
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "Group {{ $labels.group }} has stopped {{ $value }} offsets behind in {{ $labels.topic }}"

      - alert: WeirlogConnectionsNearLimit
        expr: weirlog_connections / weirlog_connections_limit > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is near max.connections"

      - alert: WeirlogLoginsFailing
        expr: rate(weirlog_failed_logins_total[5m]) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Logins keep failing on {{ $labels.instance }}"

      - alert: WeirlogCertificateExpiring
        expr: weirlog_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: { severity: warning }
        annotations:
          summary: "The certificate of {{ $labels.instance }} runs out in {{ $value | humanizeDuration }}"
