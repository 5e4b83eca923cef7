# Every kind of thing that a topology file can declare.
subscription-naming: amqp
anycast-prefixes: [jms.queue.]
addresses:
  - name: orders
    routing-types: [multicast]
    queues:
      - name: billing
        max-consumers: 4
      - {name: zürich-audit, filter: "region = 'Zürich'"}
  - name: jobs
    queues: [jobs]
virtual-topics:
  - {name: Events.>, prefix: "Team.*.", selector-aware: true}
composites:
  - topic: prices
    forward-only: false
    to:
      - queue: audit
      - {topic: eu, filter: "region = 'EU'"}
policies:
  - match: "orders.#"
    max-delivery-attempts: 5
    redelivery-delay: 2s
    redelivery-delay-multiplier: 1.5
    max-size: 10GiB
    when-full: fail
  - {match: "#", dead-letter-address: "${SHOP_DLQ:dead}"}
