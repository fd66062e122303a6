export const unknown = "–";

export const count = (n) => Math.round(n).toLocaleString("en");

export const compact = (n) => n.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });

export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

export function duration(seconds) {
  if (seconds == null) return unknown;
  const [size, unit] = seconds < 120 ? [1, "s"] : seconds < 7200 ? [60, "min"] : seconds < 172800 ? [3600, "h"] : [86400, "d"];
  const n = seconds / size;
  return `${Number(n.toFixed(n < 10 ? 1 : 0))} ${unit}`;
}

export function bytes(n) {
  if (!n) return unknown;
  const power = Math.min(4, Math.floor(Math.log2(n) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
