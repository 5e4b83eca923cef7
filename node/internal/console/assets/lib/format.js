const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} n */
export const number = (n) => whole.format(n);

/** @param {number} n */
export const brief = (n) => compact.format(n);

/**
 * @param {number} n
 * @param {string} noun
 * @param {string} [plural]
 */
export const count = (n, noun, plural = `${noun}s`) => `${number(n)} ${n === 1 ? noun : plural}`;

/** @param {number | undefined} perSecond */
export function rate(perSecond) {
  if (perSecond === undefined) return "–";
  return perSecond > 0 && perSecond < 9.95 ? perSecond.toFixed(1) : number(perSecond);
}

/** @param {number} bytes */
export function size(bytes) {
  const unit = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 5);
  return unit === 0 ? `${bytes} B` : `${(bytes / 1024 ** unit).toFixed(1)} ${"KMGTP"[unit - 1]}iB`;
}

/** @param {number} seconds */
export function age(seconds) {
  const s = Math.max(Math.floor(seconds), 0);
  if (s < 120) return `${s} s`;
  if (s < 7200) return `${Math.floor(s / 60)} min`;
  return s < 172_800 ? `${Math.floor(s / 3600)} h` : `${Math.floor(s / 86_400)} d`;
}

/** @param {string} time in RFC 3339 */
export const since = (time) => age((Date.now() - Date.parse(time)) / 1000);

/** @param {api.Counts} counts */
export const depth = (counts) => counts.ready + counts.in_flight + counts.scheduled;
