# The topology of the cluster that most tests share. A test picks its policy by
# the first word of its addresses.
virtual-topics:
  - {name: VirtualTopic.T, prefix: "VirtualQueueConsumer.*."}
  - {name: "Aware.>", prefix: "Picky.*.", selector-aware: true}
composites:
  - topic: VirtualTopic.T
    forward-only: false
    to: [{queue: VirtualQueueConsumer.VirtualTopicT}]
  - queue: intake
    to: [{queue: intake-all}, {queue: intake-eu, filter: "region = 'EU'"}]
policies:
  - {match: "manual.#", auto-create-addresses: false, auto-create-queues: false}
  - {match: "artemis.#", default-routing-type: multicast}
  - {match: "poison.#", max-delivery-attempts: 2}
  - {match: "backoff.#", redelivery-delay: 300ms}
  - {match: "block.#", max-size: 1000B, when-full: block}
  - {match: "fail.#", max-size: 1000B, when-full: fail}
  - {match: "drop.#", max-size: 1000B, when-full: drop}
