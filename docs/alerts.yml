# Alert rules for Prometheus; docs/metrics.md explains the metrics.
# They take one scrape job to be one cluster.
groups:
  - name: pontoon
    rules:
      - alert: PontoonNodeDown
        expr: max by (job, member) (1 - pontoon_member_up) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.member }} cannot be reached by a peer. Another failure may stop queues."
      - alert: PontoonNodeNotReady
        expr: pontoon_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} serves no clients. Its /readyz gives the reason."
      - alert: PontoonQueuesWithoutLeader
        expr: max by (job) (pontoon_queues) - sum by (job) (pontoon_queues_led) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} queues have no leader among the scraped nodes. Run pontoon status."
      - alert: PontoonReplicasNotCurrent
        expr: count by (job) (pontoon_queue_replicas_not_current > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} queues have a replica that is down or behind."
      - alert: PontoonElectionsKeepHappening
        expr: sum by (job) (increase(pontoon_elections_total[5m])) > max by (job) (pontoon_queues)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Leaders keep changing. Check the network and the nodes' load, or raise --failure-timeout.
      - alert: PontoonDiskLow
        expr: pontoon_disk_low == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is short of disk. Senders wait once a majority of a queue's replicas is."
      - alert: PontoonSlowSyncs
        expr: histogram_quantile(0.99, rate(pontoon_sync_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One sync in a hundred on {{ $labels.instance }} takes {{ $value | humanizeDuration }}."
      - alert: PontoonSlowConfirms
        expr: histogram_quantile(0.99, rate(pontoon_confirm_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Senders on {{ $labels.instance }} wait up to {{ $value | humanizeDuration }} for an acceptance."
      - alert: PontoonQueueFull
        expr: max by (job, queue) (pontoon_queue_full) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Queue {{ $labels.queue }} holds its max-size."
      - alert: PontoonQueueStuck
        expr: >-
          max by (job, queue) (pontoon_queue_oldest_message_age_seconds{queue!~"DLQ|ExpiryQueue"}) > 900
          and on (job, queue) pontoon_queue_messages{state!="scheduled"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A message has been in {{ $labels.queue }} for {{ $value | humanizeDuration }}. Run pontoon explain on it."
      - alert: PontoonDeadLetters
        expr: max by (job, queue) (pontoon_queue_messages{queue="DLQ", state="ready"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} dead letters wait. Run pontoon queue peek DLQ."
      - alert: PontoonMessagesDropped
        expr: sum by (job, address) (increase(pontoon_dropped_messages_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages sent to {{ $labels.address }} reach no queue, or miss a full one."
      - alert: PontoonBridgeDown
        expr: max by (job, bridge) (pontoon_bridge_state{state=~"connecting|failed"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Bridge {{ $labels.bridge }} is not connected. Run pontoon bridge show on it."
