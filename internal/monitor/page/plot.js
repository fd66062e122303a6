import { clock } from "./format.js";

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

// The axis ends at a number whose half is round too.
function axisTop(highest) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(highest, 1)));
  return magnitude * [1, 2, 4, 6, 8, 10].find((step) => step * magnitude >= highest);
}

// plot draws one field of the samples over time. A null leaves a gap.
export function plot(svg, samples, field, format) {
  const left = 52, right = svg.clientWidth - 2, top = 8, bottom = svg.clientHeight - 20;
  const end = Date.parse(samples.at(-1).time);
  const start = Math.min(Date.parse(samples[0].time), end - 60_000);
  const highest = axisTop(Math.max(...samples.map((sample) => sample[field] ?? 0)));
  const x = (time) => left + ((Date.parse(time) - start) / (end - start)) * (right - left);
  const y = (value) => bottom - (value / highest) * (bottom - top);

  const line = samples.map((sample, i) => {
    if (sample[field] == null) return "";
    const point = `${x(sample.time).toFixed(1)} ${y(sample[field]).toFixed(1)}`;
    return samples[i - 1]?.[field] == null ? `M${point}h0` : `L${point}`;
  });
  svg.replaceChildren(
    ...[0, highest / 2, highest].flatMap((value) => [
      shape("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, format(value)),
    ]),
    shape("text", { x: left, y: bottom + 16 }, clock(start)),
    shape("text", { x: right, y: bottom + 16, "text-anchor": "end" }, clock(end)),
    shape("path", { d: line.join("") }),
  );
}
