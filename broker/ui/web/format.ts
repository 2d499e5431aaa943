// Numbers, sizes and times as people read them.

/** Stands for a value that the broker did not give. */
export const ABSENT = "–";

type Optional = number | null | undefined;

const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const DURATION_UNITS = [
  ["d", 86_400],
  ["h", 3_600],
  ["min", 60],
  ["s", 1],
] as const;

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

function orAbsent(format: (value: number) => string): (value: Optional) => string {
  return (value) => (typeof value === "number" ? format(value) : ABSENT);
}

export const count = orAbsent(whole.format);
export const compact = orAbsent(short.format);
export const percent = orAbsent((share) => `${whole.format(share * 100)}%`);
export const rate = orAbsent((value) => `${value < 10 ? +value.toFixed(1) : count(value)}/s`);
export const byteRate = orAbsent((value) => `${bytes(value)}/s`);
export const microseconds = orAbsent((value) =>
  value < 1000 ? `${rounded.format(value)} µs` : `${rounded.format(value / 1000)} ms`,
);
export const dateTime = orAbsent((epochMs) => new Date(epochMs).toLocaleString());

export const bytes = orAbsent((value) => {
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), BYTE_UNITS.length - 1);
  const scaled = value / 1024 ** power;
  return `${(scaled < 100 && power > 0 ? rounded : whole).format(scaled)} ${BYTE_UNITS[power]}`;
});

/** The two largest units of a time in milliseconds, such as "3 h 20 min". */
export const duration = orAbsent((milliseconds) => {
  let seconds = Math.floor(milliseconds / 1000);
  const parts = DURATION_UNITS.map(([unit, size]) => {
    const amount = Math.floor(seconds / size);
    seconds %= size;
    return amount > 0 ? `${amount} ${unit}` : "";
  });
  const largest = parts.findIndex(Boolean);
  const shown = parts.slice(largest, largest + 2);
  return largest < 0 ? "< 1 s" : shown.join(" ").trim();
});

export function plural(amount: number, noun: string): string {
  return `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

export function yesNo(value: boolean | undefined): string {
  return value ? "yes" : "no";
}
