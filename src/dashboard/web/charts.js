// A goal's metric over time, and its lineage. Both are drawn from `goal history`.

// It is drawn at the width that it gets, so that its text stays readable on a phone.
function responsive(height, draw) {
  const frame = h("div", { style: { height: `${height}px` } });
  new ResizeObserver(([{ contentRect }]) => contentRect.width && frame.replaceChildren(draw(contentRect.width))).observe(frame);
  return frame;
}

function ticks(low, high, most) {
  const rough = (high - low) / most;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

const legend = (...entries) =>
  h("div.legend", entries.filter(Boolean).map(([kind, text]) => h("span", s("svg.chart", { width: 11, height: 11 }, s(`circle.${kind}`, { cx: 5.5, cy: 5.5, r: 4.5 })), text)));

const whiskers = (x, low, high) => s("path.whiskers", { d: `M${x - 5},${low}h10M${x},${low}V${high}M${x - 5},${high}h10` });

// A first look is taken on other inputs than a confirmation, so a loser is placed by how it compared with its parent.
function place(points, direction) {
  const sorted = points.map(point => ({ ...point, time: Date.parse(point.at) }));
  let level = sorted.find(point => point.change)?.parent;
  for (const point of sorted.toSorted((a, b) => a.time - b.time || Boolean(a.change) - Boolean(b.change))) {
    const against = point.parent ?? level;
    point.y = point.change || point.value == null || against == null ? point.value : against + (direction === "max" ? point.gain : -point.gain);
    if (point.change && !point.undone) level = point.value;
  }
  return sorted;
}

function metricChart({ points: given, measure, runs }, { metric, direction }) {
  const points = place(given, direction);
  const measured = points.filter(point => point.y != null);
  if (!measured.length) return none("Nothing has been measured yet.");
  const changes = points.filter(point => point.change && point.y != null).sort((a, b) => a.time - b.time);
  const standing = changes.filter(point => !point.undone);

  // A few very bad candidates must not flatten the line, so they sit on the edge.
  const losers = measured.filter(point => !point.change).map(point => point.y).sort((a, b) => a - b);
  const anchors = changes.flatMap(point => [point.parent, point.y, ...point.interval]);
  const reach = anchors.length ? Math.max(...anchors) - Math.min(...anchors) : Infinity;
  const isNear = value => !anchors.length || (value > Math.min(...anchors) - reach / 2 && value < Math.max(...anchors) + reach / 2);
  const values = [...anchors, ...losers.filter(isNear)];
  const margin = (Math.max(...values) - Math.min(...values) || Math.abs(values[0]) || 1) * 0.08;
  const [low, high] = [Math.min(...values) - margin, Math.max(...values) + margin];
  const times = points.map(point => point.time);
  const [start, end] = [Math.min(...times), Math.max(...times)];

  const HEIGHT = 300;
  const draw = width => {
    const labels = ticks(low, high, 7).map(value => [value, figure(Number(value.toPrecision(12)), measure, 6)]);
    const [left, right, top, bottom] = [14 + 7 * Math.max(...labels.map(([, text]) => text.length)), width - 10, 8, HEIGHT - 34];
    const x = time => left + 14 + (end > start ? (time - start) / (end - start) : 0.5) * (right - left - 24);
    const y = value => bottom - Math.min(1, Math.max(0, (value - low) / (high - low))) * (bottom - top);
    const style = end - start > 2 * 864e5 ? { month: "short", day: "numeric" } : { timeStyle: end - start > 6e5 ? "short" : "medium", hourCycle: "h23" };
    const moments = end > start ? (width > 520 ? [0, 0.25, 0.5, 0.75, 1] : [0, 0.5, 1]) : [0];
    const mark = (selector, point, shape) =>
      s(selector, { ...shape, "data-run": point.run }, s("title", `${point.change ?? point.run} ${words(point.status)}: ${point.note}`));
    const level = standing.map(point => `H${x(point.time)}V${y(point.y)}`).join("");
    const isCrowded = changes.length > width / 12;
    return s(
      `svg.chart.${isCrowded ? "crowded" : ""}`,
      { width, height: HEIGHT, role: "img", "aria-label": `${metric} over time` },
      labels.map(([value, text]) => [
        s("line.grid", { x1: left, x2: right, y1: y(value), y2: y(value) }),
        s("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, text),
      ]),
      moments.map(share => {
        const [time, anchor] = [start + share * (end - start), { 0: "start", 1: "end" }[share] ?? "middle"];
        return s("text", { x: x(time), y: HEIGHT - 4, "text-anchor": anchor }, new Date(time).toLocaleString("en", style));
      }),
      points.filter(point => !point.change).map(point =>
        point.y == null
          ? mark("circle.broke", point, { cx: x(point.time), cy: bottom + 10, r: 3 })
          : mark("circle.lost", point, { cx: x(point.time), cy: y(point.y), r: points.length > 400 ? 2 : 3.2 }),
      ),
      standing.length > 0 && s("path.level", { d: `M${left},${y(standing[0].parent)}${level}H${right}` }),
      changes.map(point => {
        // The band lasts as long as its value does, so an interval that is narrower than the dot still shows.
        const [from, [under, over], next] = [x(point.time), point.interval.map(y), standing[standing.indexOf(point) + 1]];
        return [
          !point.undone && s("path.interval", { d: `M${from},${under}H${next ? x(next.time) : right}V${over}H${from}z` }),
          !isCrowded && under - over > 14 && whiskers(from, under, over),
        ];
      }),
      changes.map(point => mark(point.undone ? "circle.undone" : "circle.kept", point, { cx: x(point.time), cy: y(point.y), r: isCrowded ? 2.5 : 5 })),
    );
  };
  const sampled = runs > 500 && h("small", `These are a sample of ${counted(runs, "run")}.`);
  return [
    responsive(HEIGHT, draw),
    legend(
      ["kept", "Confirmed, with its 95% interval shaded"],
      losers.length && ["lost", "Rejected, as it first compared with its parent"],
      measured.length < points.length && ["broke", "Failed before measuring"],
      standing.length < changes.length && ["undone", "Undone"],
    ),
    sampled,
  ];
}

// Each column is a generation. A variant hangs from its parent: a named one, or else the last winner.
function lineageChart({ lineage }) {
  if (!lineage.length) return none("There has been no generation yet.");
  const height = 34 + 20 * Math.max(...lineage.map(brood => brood.variants.length));
  const draw = width => {
    const shown = lineage.slice(-Math.floor(width / 36));
    const [step, spots, edges, dots] = [Math.min(110, (width - 40) / Math.max(1, shown.length - 1)), new Map(), [], []];
    let winner;
    shown.forEach((brood, column) => {
      const [x, last] = [20 + column * step, winner];
      const more = brood.size > brood.variants.length ? `; ${brood.variants.length} of ${brood.size} are shown` : "";
      const isCombining = brood.kind === "combining";
      dots.push(s("text", { x, y: height - 3, "text-anchor": "middle" }, isCombining ? "+" : brood.number, s("title", `${isCombining ? "Gains combined" : "Generation"} ${brood.cohort}${more}`)));
      brood.variants.forEach(({ variant, parent, run, status, change, approach }, row) => {
        const spot = { x, y: 12 + row * 20 };
        const parents = new Set([approach === "branch" ? null : last, (approach === "branch" || isCombining) && spots.get(parent)]);
        for (const from of [...parents].filter(Boolean)) {
          const bend = x - step / 2;
          edges[change ? "push" : "unshift"](s(`path.kin.${change ? "won" : ""}`, { d: `M${from.x},${from.y}C${bend},${from.y} ${bend},${spot.y} ${x},${spot.y}` }));
        }
        const kind = change ? "kept" : status === "failed" ? "broke" : "lost";
        dots.push(s(`circle.${kind}`, { cx: x, cy: spot.y, r: change ? 6.5 : 4.5, "data-run": run }, s("title", `${variant}, ${run}: ${change ?? words(status)}`)));
        spots.set(variant, spot);
        if (change) winner = spot;
      });
    });
    return s("svg.chart", { width, height, role: "img", "aria-label": "Lineage" }, edges, dots);
  };
  const hasFailures = lineage.some(brood => brood.variants.some(variant => variant.status === "failed"));
  return [responsive(height, draw), legend(["kept", "Became a change"], ["lost", "Lost"], hasFailures && ["broke", "Failed"])];
}

