// Plotly is large, so it loads after the page is usable and never holds up a key press.
import { el } from "./dom.js";

let loading;

export async function plot(node, traces, layout) {
  loading ??= new Promise((resolve, onerror) => {
    document.head.append(el("script", { src: "/api/static/plotly.js", onload: () => resolve(window.Plotly), onerror }));
  });
  const Plotly = await loading;
  if (!node.isConnected) return null;
  const { color, fontFamily } = getComputedStyle(node);
  const axis = (given) => ({ gridcolor: "rgba(128,128,128,.2)", zerolinecolor: "rgba(128,128,128,.5)", automargin: true, fixedrange: true, ...given });
  const themed = {
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { color, family: fontFamily, size: 11 },
    margin: { l: 40, r: 8, t: 6, b: 30 },
    showlegend: false,
    ...layout,
    xaxis: axis(layout.xaxis),
    yaxis: axis(layout.yaxis),
  };
  return Plotly.react(node, traces, themed, { displayModeBar: false, responsive: true });
}
