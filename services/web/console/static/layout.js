// Lays a graph out, in a worker: a thousand steps take a second or two, and the page stays usable.

import { Graph, layout } from "./dagre/dagre.esm.js";

export function layOut({ shape, widths, height }) {
  // The default ranker gives slightly shorter links, but takes far longer on a large graph.
  const ranker = shape.length > 200 ? "tight-tree" : "network-simplex";
  const gaps = { nodesep: 14, edgesep: 8, ranksep: 44, marginx: 16, marginy: 16 };
  const graph = new Graph().setGraph({ rankdir: "LR", ranker, ...gaps });
  shape.forEach(([, before], step) => {
    graph.setNode(`${step}`, { width: widths[step], height });
    for (const earlier of before) graph.setEdge(`${earlier}`, `${step}`, {});
  });
  layout(graph);
  return {
    size: { width: graph.graph().width, height: graph.graph().height },
    places: shape.map((_, step) => graph.node(`${step}`)).map(({ x, y, width }) => ({ x, y, width })),
    links: graph.edges().map(({ v, w }) => ({ from: +v, to: +w, points: graph.edge(v, w).points })),
  };
}

if (!globalThis.document) onmessage = ({ data }) => postMessage(layOut(data));
