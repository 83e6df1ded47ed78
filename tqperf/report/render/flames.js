// Draws each figure.flame from its data-root, with d3-flame-graph. Names are only ever set as text.
const ROW = 20, LETTER = 7, FOUND = "#e3a5f0", PRINTED_WIDTH = 700; // sizes in pixels

function flame(figure) {
  const holder = figure.querySelector(".frames"), said = figure.querySelector("output");
  const search = figure.querySelector("input"), frames = d3.select(holder);
  const chart = d3.flamegraph().inverted(true).cellHeight(ROW).minFrameSize(1).transitionDuration(0)
    .resetHeightOnZoom(true)
    .setLabelHandler(node => node.data.hint)
    .setColorMapper(node => node.highlight ? FOUND : node.data.colour)
    .setSearchMatch((node, term) => term && node.data.name.toLowerCase().includes(term.toLowerCase()))
    .setSearchHandler((found, seconds, whole) => {
      const share = (100 * seconds / whole).toFixed(1);
      said.textContent = search.value && (found.length ? `${share}% of the time matches.` : "Nothing matches.");
    })
    .onClick(node => {
      said.textContent = node.data.hint;
      settle();
    });

  // The library draws through transitions, which printing does not wait for.
  function settle() {
    d3.timerFlush();
    d3.timerFlush();
    const boxes = frames.selectAll("g.frame").classed("culprit", node => node.data.is_culprit);
    boxes.select("rect").interrupt().attr("width", widthOf);
    boxes.select("div").interrupt().text(label);
    const height = frames.select("svg").attr("height") - 2 * ROW;
    frames.select("svg").attr("viewBox", `0 0 ${chart.width()} ${height}`);
  }

  function widthOf(node) {
    return (node.x1 - node.x0) * chart.width();
  }

  // In a narrow box the file gives way first, and then the class.
  function label(node) {
    const name = node.data.name, bare = name.split(" (")[0];
    if (!node.depth || bare == name) return name;
    return [name, bare].find(text => fits(text, node)) ?? bare.split(".").pop();
  }

  function fits(text, node) {
    return (text.length + 1) * LETTER <= widthOf(node);
  }

  function open() {
    frames.datum(JSON.parse(figure.dataset.root)).call(chart);
    const root = frames.datum();
    const [culprit] = root.descendants().filter(node => node.data.is_culprit).sort((a, b) => b.value - a.value);
    if (culprit && !fits(label(culprit), culprit)) chart.zoomTo(culprit);
    if (culprit) said.textContent = culprit.data.hint;
  }

  function draw(width) {
    chart.width(width);
    if (frames.datum()) chart.update(); else open();
    settle();
  }

  search.addEventListener("input", () => {
    chart.search(search.value);
    settle();
  });
  figure.querySelector("button").addEventListener("click", () => chart.resetZoom());
  // One in a closed section has no width, and is drawn when that opens.
  let width = 0;
  new ResizeObserver(() => {
    if (holder.clientWidth && holder.clientWidth != width) draw(width = holder.clientWidth);
  }).observe(holder);
  addEventListener("beforeprint", () => draw(PRINTED_WIDTH));
  addEventListener("afterprint", () => width && draw(width));
}

document.querySelectorAll("figure.flame").forEach(flame);
