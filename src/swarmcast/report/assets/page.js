const figures = JSON.parse(document.getElementById("figures").textContent);
const charts = [...document.querySelectorAll(".chart")];
// On a touch screen a drag must scroll the page, until the zoom button is pressed.
const dragmode = matchMedia("(pointer: coarse)").matches ? false : "zoom";

async function drawCharts() {
  for (const chart of charts) {
    const { data, layout } = figures[chart.dataset.name];
    await Plotly.newPlot(chart, data, { ...layout, dragmode }, {
      displaylogo: false,
      modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
      toImageButtonOptions: { format: "svg", filename: chart.dataset.name },
    });
    await new Promise((resolve) => setTimeout(resolve));  // Yield, so that the page stays responsive.
  }
  document.body.dataset.drawn = charts.length;
}

// Plotly resizes after a delay, which printing does not wait for.
function resizeCharts() {
  for (const chart of charts) {
    if (chart.layout && chart.layout.width !== chart.clientWidth) Plotly.relayout(chart, { width: chart.clientWidth });
  }
}

addEventListener("resize", resizeCharts);
matchMedia("print").addEventListener("change", resizeCharts);
drawCharts();
