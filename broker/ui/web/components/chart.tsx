// A line chart over time, whose legend gives the values under the pointer or the latest.

import { useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { compact } from "../format";

const HEIGHT_PX = 170;
// A canvas cannot follow the theme, so these are chosen to read on both backgrounds.
const LINE_COLOURS = ["#3d84d6", "#2ba37c", "#d08a26", "#a56fd8", "#d9605e"];
const AXIS_COLOUR = "#7c8694";
const GRID_COLOUR = "#7c869426";

export interface Line {
  label: string;
  /** Values by time in milliseconds since the epoch. */
  points: Map<number, number>;
}

interface Props {
  lines: Line[];
  format: (value: number | null | undefined) => string;
  /** The format of the axis, if plain short numbers will not do. */
  formatAxis?: (value: number) => string;
}

const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

function options(lineCount: number, formatAxis: (value: number) => string): uPlot.Options {
  const axis = {
    stroke: AXIS_COLOUR,
    font: `11px ${getComputedStyle(document.body).fontFamily}`,
    ticks: { show: false },
  };
  return {
    width: 0,
    height: HEIGHT_PX,
    ms: 1,
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    scales: { y: { range: (_plot, _min, max) => [0, max > 0 ? max * 1.1 : 1] } },
    axes: [
      {
        ...axis,
        size: 24,
        space: 90,
        grid: { show: false },
        values: (_plot, times) => times.map((time) => clock.format(time)),
      },
      {
        ...axis,
        size: 60,
        grid: { stroke: GRID_COLOUR, width: 1 },
        values: (_plot, values) => values.map((value) => formatAxis(value)),
      },
    ],
    series: [
      {},
      ...LINE_COLOURS.slice(0, lineCount).map((colour) => ({
        stroke: colour,
        fill: `${colour}10`,
        width: 1.5,
        points: { show: false },
      })),
    ],
  };
}

export function Chart({ lines, format, formatAxis = compact }: Props) {
  const host = useRef<HTMLDivElement>(null);
  const [plot, setPlot] = useState<uPlot>();
  const [hovered, setHovered] = useState<number | null>(null);
  const times = [...new Set(lines.flatMap((line) => [...line.points.keys()]))];
  times.sort((a, b) => a - b);
  const values = lines.map((line) => times.map((time) => line.points.get(time) ?? null));

  useEffect(() => {
    const element = host.current;
    if (!element) return;
    const hooks = { setCursor: [({ cursor }: uPlot) => setHovered(cursor.idx ?? null)] };
    const plot = new uPlot({ ...options(lines.length, formatAxis), hooks }, [[]], element);
    const observer = new ResizeObserver(() =>
      plot.setSize({ width: element.clientWidth, height: HEIGHT_PX }),
    );
    observer.observe(element);
    setPlot(plot);
    return () => {
      observer.disconnect();
      plot.destroy();
    };
  }, [lines.length, formatAxis]);

  useEffect(() => plot?.setData([times, ...values]));

  return (
    <figure class="chart">
      <div ref={host} style={{ height: `${HEIGHT_PX}px` }} />
      <figcaption class="legend">
        {lines.map((line, index) => (
          <span key={line.label}>
            <i style={{ background: LINE_COLOURS[index] }} />
            {line.label} <b>{format(values[index]?.at(hovered ?? -1))}</b>
          </span>
        ))}
      </figcaption>
    </figure>
  );
}
