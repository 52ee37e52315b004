// Everything from the cluster is put on the page as text: nothing here parses markup.

const POLL_MS = 2000;
// With more nodes than this, paths are drawn between sites.
const FEW = 8;
// From the best to the worst.
const GRADES = ["plain", "direct", "relayed", "broken"];
const TONES = { "ready": "good", "not ready": "warn", "no answer": "bad" };

let state = { sites: [], problems: [], events: [] };
let chosen = null;

const byId = (id) => document.getElementById(id);
const allNodes = () => state.sites.flatMap((site) => site.nodes);
const hasFew = () => allNodes().length <= FEW;
const clockTime = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
const count = (n, thing) => `${n} ${thing}${n === 1 ? "" : "s"}`;
const someNames = (names) => (names.length > 4 ? count(names.length, "node") : names.join(", "));
const siteTitle = (site) => (site.outside ? `${site.name} behind ${site.outside}` : site.name);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

// fill leaves a part alone if it would look the same, so that selections and scrolling last.
function fill(id, children) {
  const parent = byId(id);
  const same = parent.children.length === children.length && children.every((child, i) => child.isEqualNode(parent.children[i]));
  if (!same) parent.replaceChildren(...children);
}

function showHeader() {
  const nodes = allNodes();
  const ready = nodes.filter((node) => node.state === "ready").length;
  byId("stale").hidden = !state.error;
  byId("stale").textContent = state.time ? `This is how it was at ${clockTime(state.time)}. ${state.error ?? ""}` : state.error;
  if (!state.time) return;
  const verdict = `${ready} of ${count(nodes.length, "node")} ready`;
  if (byId("verdict").textContent !== verdict) byId("verdict").textContent = verdict;
  byId("verdict").className = state.error ? "" : ready < nodes.length ? "bad" : state.problems.length ? "warn" : "good";
  byId("cluster").textContent = state.cluster;
  byId("datastore").textContent = state.datastore;
  document.title = `rove: ${state.error ? "no answer" : verdict}`;
}

// pairs returns each pair of nodes that has a path, with the worse of its two directions.
function pairs() {
  const siteOf = new Map(state.sites.flatMap((site, i) => site.nodes.map((node) => [node.name, i])));
  const worst = new Map();
  for (const node of allNodes()) {
    for (const path of node.paths.filter((p) => siteOf.has(p.to))) {
      const names = [node.name, path.to].sort();
      const known = worst.get(names.join(" "));
      if (!known || GRADES.indexOf(path.grade) > GRADES.indexOf(known.grade)) {
        worst.set(names.join(" "), { ...path, names, sites: names.map((name) => siteOf.get(name)).sort((a, b) => a - b) });
      }
    }
  }
  return [...worst.values()];
}

// bundles counts the pairs of each grade between two sites, or within one.
function bundles() {
  const all = new Map();
  for (const pair of pairs()) {
    const key = `${pair.sites} ${pair.grade}`;
    const bundle = all.get(key) ?? { ...pair, size: 0, texts: new Set(), involved: new Set() };
    bundle.size++;
    bundle.texts.add(pair.text);
    pair.names.forEach((name) => bundle.involved.add(name));
    all.set(key, bundle);
  }
  return [...all.values()].sort((a, b) => a.sites[1] - b.sites[1] || GRADES.indexOf(a.grade) - GRADES.indexOf(b.grade));
}

function routes(items) {
  return items.length > 0 && element("ul", "routes", ...items.map(([grade, text]) => element("li", grade, text)));
}

function nodeButton(node) {
  const role = node.leader ? `${node.role}, leads etcd` : node.role;
  const button = element("button", `node ${node.role} ${TONES[node.state]}`, element("span", "name", node.name));
  if (hasFew()) button.append(element("span", "quiet", [role, node.address].filter(Boolean).join(" · ")), element("span", "state", node.state));
  button.dataset.name = node.name;
  button.title = `${node.name}: ${role}, ${node.state}`;
  button.setAttribute("aria-label", button.title);
  button.setAttribute("aria-pressed", node.name === chosen);
  return button;
}

function nodeDetail(node) {
  const facts = [node.name, node.role, node.address, node.version && `rove ${node.version}`, node.state].filter(Boolean).join(" · ");
  const each = node.paths.map((path) => [path.grade, `${path.to}: ${[path.text, path.delay].filter(Boolean).join(", ")}`]);
  const byKind = Map.groupBy(node.paths, (path) => path.text);
  const grouped = [...byKind].map(([text, paths]) => [paths[0].grade, `${someNames(paths.map((path) => path.to))}: ${text}`]);
  return element("div", "detail", element("p", "quiet", facts), routes(hasFew() ? each : grouped));
}

function siteCard(site, index, allBundles) {
  const detail = site.nodes.find((node) => node.name === chosen);
  const lines = allBundles.filter((bundle) => bundle.sites[0] === index).map((bundle) => {
    const where = bundle.sites[1] === index ? "within" : `to ${siteTitle(state.sites[bundle.sites[1]])}`;
    return [bundle.grade, `${where}: ${[...bundle.texts].sort().join("; ")}${bundle.size > 1 ? ` (${bundle.size} pairs)` : ""}`];
  });
  const outside = site.outside ? ` behind ${site.outside}` : "";
  return element("section", "site",
    element("h3", "", site.name, element("span", "quiet", `${outside} · ${count(site.nodes.length, "node")}`)),
    element("div", "members", ...site.nodes.map(nodeButton)),
    detail ? nodeDetail(detail) : routes(lines));
}

const buttonOf = (name) => [...document.querySelectorAll(".node")].find((button) => button.dataset.name === name);

function showMap() {
  const focused = document.activeElement.dataset.name;
  const allBundles = bundles();
  byId("sites").className = hasFew() ? "few" : "many";
  fill("sites", state.sites.map((site, i) => siteCard(site, i, allBundles)));
  if (focused) buttonOf(focused)?.focus({ preventScroll: true });
  showArcs();
}

// showArcs draws each path as an arc in the margin. A longer one reaches further out, so that none hides another.
function showArcs() {
  const frame = byId("map").getBoundingClientRect();
  const margin = byId("sites").getBoundingClientRect().left - frame.left;
  const point = (end, shift) => {
    const box = end.getBoundingClientRect();
    return { x: box.left - frame.left, y: box.top - frame.top + box.height / 2 + shift };
  };
  const arcs = hasFew()
    ? pairs().map((pair) => ({ ...pair, involved: new Set(pair.names), ends: pair.names.map((name) => point(buttonOf(name), 0)) }))
    : bundles().filter((bundle) => bundle.sites[0] !== bundle.sites[1]).map((bundle) => (
      { ...bundle, ends: bundle.sites.map((i) => point(byId("sites").children[i], 7 * GRADES.indexOf(bundle.grade) - 10)) }));
  const span = ({ ends }) => Math.abs(ends[0].y - ends[1].y);
  const longest = Math.max(1, ...arcs.map(span));
  fill("arcs", arcs.map((arc) => {
    const [from, to] = arc.ends;
    const bend = from.x - (from.x - margin + margin * (0.25 + 0.7 * span(arc) / longest)) * 4 / 3;
    const path = document.createElementNS(byId("arcs").namespaceURI, "path");
    path.setAttribute("d", `M${from.x} ${from.y}C${bend} ${from.y} ${bend} ${to.y} ${to.x} ${to.y}`);
    path.setAttribute("class", chosen && !arc.involved.has(chosen) ? `${arc.grade} faint` : arc.grade);
    return path;
  }));
}

function showProblems() {
  const cards = state.problems.map((problem) => element("li", `problem ${problem.grave ? "bad" : "warn"}`,
    element("p", "quiet", [someNames(problem.nodes), problem.code, problem.since && `since ${clockTime(problem.since)}`].filter(Boolean).join(" · ")),
    element("p", "message", problem.message),
    problem.remedy && element("p", "remedy", problem.remedy)));
  fill("problems", cards.length > 0 || !state.time ? cards : [element("li", "quiet", "Nothing is wrong.")]);
}

function showEvents() {
  const events = state.events.filter((event) => !chosen || event.subject === chosen || event.seenBy.includes(chosen)).reverse();
  const byDay = Map.groupBy(events, (event) => new Date(event.time).toLocaleDateString([], { weekday: "long", day: "numeric", month: "long" }));
  const rows = [...byDay].flatMap(([day, its]) => [element("li", "day", day), ...its.map((event) =>
    element("li", `event ${event.trouble ? "bad" : event.kind === "move" ? "direct" : "plain"}`,
      element("time", "", clockTime(event.time)),
      element("p", "", element("span", "message", event.message), " ", element("span", "quiet", `· ${someNames(event.seenBy)}`))))]);
  byId("filter").textContent = chosen ? `of ${chosen}` : "";
  fill("events", rows.length > 0 ? rows : [element("li", "day", "Nothing was noted in the last week.")]);
}

function show() {
  if (!allNodes().some((node) => node.name === chosen)) chosen = null;
  showHeader();
  showMap();
  showProblems();
  showEvents();
}

async function ask() {
  try {
    const response = await fetch("state");
    if (!response.ok) throw new Error(response.statusText);
    const answer = await response.json();
    state = answer.time ? answer : { ...state, error: answer.error };
  } catch {
    state.error = "rove ui has ended. Run it again, and open the URL that it prints.";
  }
  show();
}

async function poll() {
  try {
    if (!document.hidden || !state.time) await ask();
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

byId("sites").addEventListener("click", (event) => {
  const name = event.target.closest(".node")?.dataset.name;
  if (!name) return;
  chosen = name === chosen ? null : name;
  show();
});
new ResizeObserver(showArcs).observe(byId("map"));
poll();
