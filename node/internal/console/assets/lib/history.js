// A node keeps no history, so the charts show what this page has seen.

import { depth } from "./format.js";

/** How far back a chart goes. */
export const spanMillis = 5 * 60_000;
/** Samples further apart than this are not joined, and give no rate. */
export const gapMillis = 15_000;
/** A rate is taken over this many samples, which evens out their jitter. */
const smoothing = 3;
/** Paging through 10,000 queues must not keep them all. */
const maxQueues = 500;

/**
 * @typedef {object} Sample
 * @property {number} at
 * @property {api.Counts} counts
 * @property {number} depth
 * @property {number} [inRate]
 * @property {number} [outRate]
 */

export class History {
  /** @type {Sample[]} */
  samples = [];

  /** @param {api.Counts} counts */
  add(counts) {
    const at = performance.now();
    const { samples } = this;
    if (samples.length > 0 && at - samples[samples.length - 1].at < 500) samples.pop(); // a refresh out of turn
    /** @type {Sample} */
    const sample = { at, counts, depth: depth(counts) };
    // Totals fall when a queue is deleted.
    const base = samples.slice(-smoothing).find((s) => at - s.at < gapMillis && s.counts.enqueued <= counts.enqueued && s.counts.removed <= counts.removed);
    if (base) {
      sample.inRate = ((counts.enqueued - base.counts.enqueued) * 1000) / (at - base.at);
      sample.outRate = ((counts.removed - base.counts.removed) * 1000) / (at - base.at);
    }
    this.samples = [...samples.filter((s) => at - s.at <= spanMillis), sample];
  }

  /** @returns {Sample | undefined} */
  get latest() {
    return this.samples.at(-1);
  }
}

/** @type {Map<string, History>} in order of last use */
const queues = new Map();

/**
 * Records a queue's counts, unless they are unknown, and returns its history.
 * @param {api.Queue} queue
 */
export function track(queue) {
  const history = queues.get(queue.name) ?? new History();
  queues.delete(queue.name);
  queues.set(queue.name, history);
  for (const name of queues.keys()) {
    if (queues.size <= maxQueues) break;
    queues.delete(name);
  }
  if (!queue.error) history.add(queue);
  return history;
}
