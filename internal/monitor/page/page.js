// Names and reasons come from the source, so they enter the page only as text nodes.
import { bytes, clock, compact, count, duration, unknown } from "./format.js";
import { plot } from "./plot.js";

const refreshMillis = 2000;
const maxRows = 200;
const maxNotices = 5;
const statusOrder = ["failed", "loading", "dropped", "excluded", "active"];

const byID = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

const cell = (...children) => element("td", "", ...children);
const numberCell = (text) => element("td", "number", text);
const term = (name, value) => element("div", "", element("dt", "", name), element("dd", "", value));

// fill leaves unchanged content in place, so that a selection survives a refresh.
function fill(id, children) {
  const old = byID(id).children;
  if (old.length !== children.length || children.some((child, i) => !child.isEqualNode(old[i]))) {
    byID(id).replaceChildren(...children);
  }
}

function showHeader(status) {
  const state = status.role === "writer" ? status.phase ?? "starting" : status.role;
  byID("phase").className = `badge ${state}`;
  byID("phase").textContent = state.replace("_", " ");
  byID("identity").textContent = status.lake_id ? `${status.source_kind ?? ""} ${status.source_version ?? ""} → lake ${status.lake_id}` : "";
  document.title = `${status.problems.length ? "⚠ " : ""}lakefeed: ${byID("phase").textContent}`;

  const notices = status.problems.slice(0, maxNotices).map((problem) => element("li", "failed", problem));
  if (status.problems.length > maxNotices) notices.push(element("li", "failed", `and ${count(status.problems.length - maxNotices)} more`));
  if (status.role === "standby") notices.push(element("li", "standby", "Another process writes this lake. This one takes over when that one stops."));
  fill("notices", notices);
}

function showFigures(status) {
  const commitAge = status.updated_at && Math.max(0, Date.parse(status.time) - Date.parse(status.updated_at)) / 1000;
  fill("figures", [
    term("Lag", duration(status.lag_seconds)),
    term(`Last commit (${count(status.commit)})`, commitAge == null ? unknown : `${duration(commitAge)} ago`),
    term("Age of current/", duration(status.current_age_seconds)),
    term("Retained log", bytes(status.retained_bytes)),
    ...(status.slots_max ? [term("Slots used", `${status.slots_used ?? 0} of ${status.slots_max}`)] : []),
  ]);
  fill("positions", [
    ["Hand-over from the snapshot", status.init_position],
    ["Lake", status.position],
    ["End of the source's log", status.source_position],
    ["Consistent as of", status.consistent_as_of],
  ].map(([name, value]) => term(name, element("code", "", value ?? unknown))));
}

function loadRow(load) {
  const bar = document.createElement("progress");
  if (load.writing) bar.value = 1;
  else if (load.rows < load.estimated_rows) bar.value = load.rows / load.estimated_rows;
  const timeLeft = load.writing ? "writing files" : duration(load.seconds_left);
  return element("tr", "", cell(load.table), cell(bar), numberCell(count(load.rows)),
    numberCell(`${compact(load.rows_per_second)}/s`), numberCell(timeLeft));
}

function showLoads({ loads = [], loads_finished = 0, rows_loaded = 0 }) {
  byID("loading").hidden = loads.length === 0;
  byID("load-summary").textContent = `${count(loads.length)} under way, ${count(loads_finished)} finished, ${count(rows_loaded)} rows read`;
  fill("loads", loads.slice(0, maxRows).map(loadRow));
}

function tableRow(table) {
  const remedy = table.try ? element("code", "", `Try: ${table.try}`) : "";
  return element("tr", "", cell(table.name), cell(element("span", `badge ${table.status}`, table.status)),
    numberCell(table.rows || table.status === "active" ? count(table.rows) : ""),
    cell(table.last_load ?? ""), cell(table.reason ?? "", remedy));
}

function showTables({ tables }) {
  const groups = statusOrder.map((status) => tables.filter((table) => table.status === status)).filter((group) => group.length);
  byID("table-summary").textContent = groups.map((group) => `${count(group.length)} ${group[0].status}`).join(", ");
  const filter = byID("filter").value.trim().toLowerCase();
  const matches = groups.flat().filter((table) => table.name.toLowerCase().includes(filter) || table.status === filter);
  fill("tables", matches.slice(0, maxRows).map(tableRow));
  byID("more").hidden = matches.length <= maxRows;
  byID("more").textContent = `${count(matches.length - maxRows)} more; use the filter to find them.`;
}

async function load(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(10_000) });
  if (!response.ok) throw new Error(`${path}: ${response.status}`);
  return response.json();
}

let latest;

function showSilence() {
  const since = latest ? ` What is shown is from ${clock(latest.time)}.` : "";
  fill("notices", [element("li", "failed", `lakefeed does not answer.${since}`)]);
  byID("phase").className = "badge failed";
  byID("phase").textContent = "no answer";
  document.title = "⚠ lakefeed: no answer";
}

async function refresh() {
  const answers = await Promise.all([load("status.json"), load("history.json")]).catch(showSilence);
  setTimeout(refresh, refreshMillis);
  document.querySelector("main").classList.toggle("stale", !answers);
  if (!answers) return;
  const [status, samples] = answers;
  latest = status;
  for (const show of [showHeader, showFigures, showLoads, showTables]) show(status);
  plot(byID("lag-plot"), samples, "lag_seconds", duration);
  plot(byID("rate-plot"), samples, "rows_per_second", compact);
}

byID("filter").addEventListener("input", () => latest && showTables(latest));
refresh();
