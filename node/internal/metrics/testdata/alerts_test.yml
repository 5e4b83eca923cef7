rule_files: [../../../../docs/alerts.yml]
tests:
  - name: a queue's alert outlives a change of its leader
    interval: 1m
    input_series:
      - {series: 'pontoon_queue_full{job="mq", instance="a", queue="jobs"}', values: 1 1 1 stale}
      - {series: 'pontoon_queue_full{job="mq", instance="b", queue="jobs"}', values: _ _ _ 1 1 1 1}
    alert_rule_test:
      - {eval_time: 4m, alertname: PontoonQueueFull, exp_alerts: []}
      - eval_time: 6m
        alertname: PontoonQueueFull
        exp_alerts:
          - exp_labels: {job: mq, queue: jobs, severity: critical}
            exp_annotations: {summary: Queue jobs holds its max-size.}
  - name: queues without a leader are those that no node reports
    interval: 1m
    input_series:
      - {series: 'pontoon_queues{job="mq", instance="a"}', values: 5+0x6}
      - {series: 'pontoon_queues{job="mq", instance="b"}', values: 5+0x6}
      - {series: 'pontoon_queues_led{job="mq", instance="a"}', values: 3+0x6}
      - {series: 'pontoon_queues_led{job="mq", instance="b"}', values: 2 2 2 0 0 0 0}
    alert_rule_test:
      - {eval_time: 2m, alertname: PontoonQueuesWithoutLeader, exp_alerts: []}
      - eval_time: 5m
        alertname: PontoonQueuesWithoutLeader
        exp_alerts:
          - exp_labels: {job: mq, severity: critical}
            exp_annotations: {summary: 2 queues have no leader among the scraped nodes. Run pontoon status.}
  - name: a message that is not due yet is not stuck
    interval: 1m
    input_series:
      - {series: 'pontoon_queue_oldest_message_age_seconds{job="mq", queue="later"}', values: 3600+0x9}
      - {series: 'pontoon_queue_messages{job="mq", queue="later", state="scheduled"}', values: 1+0x9}
      - {series: 'pontoon_queue_messages{job="mq", queue="later", state="ready"}', values: 0+0x9}
      - {series: 'pontoon_queue_oldest_message_age_seconds{job="mq", queue="jobs"}', values: 3600+0x9}
      - {series: 'pontoon_queue_messages{job="mq", queue="jobs", state="ready"}', values: 1+0x9}
    alert_rule_test:
      - eval_time: 8m
        alertname: PontoonQueueStuck
        exp_alerts:
          - exp_labels: {job: mq, queue: jobs, severity: warning}
            exp_annotations: {summary: A message has been in jobs for 1h 0m 0s. Run pontoon explain on it.}
