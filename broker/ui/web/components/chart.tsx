// A line chart over time, whose legend gives the values under the pointer or the latest.

import { useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { bytes, compact, microseconds } from "../format";

const HEIGHT_PX = 170;
// A canvas cannot follow the theme, so these are chosen to read on both backgrounds.
const LINE_COLOURS = ["#3d84d6", "#2ba37c", "#d08a26", "#a56fd8", "#d9605e"];
const AXIS_COLOUR = "#7c8694";
const GRID_COLOUR = "#7c869426";

const POWERS_OF_TWO = Array.from({ length: 60 }, (_, power) => 2 ** power);

const UNITS = {
  plain: { label: compact, axis: {} },
  microseconds: { label: microseconds, axis: {} },
  bytes: { label: bytes, axis: { incrs: POWERS_OF_TWO, space: 20 } },
};
type Unit = keyof typeof UNITS;

export interface Line {
  label: string;
  /** Values by time in milliseconds since the epoch. */
  points: Map<number, number>;
}

interface Props {
  lines: Line[];
  format: (value: number | null | undefined) => string;
  /** What the vertical axis measures, if not a plain number. */
  unit?: Unit;
}

const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

function options(lineCount: number, unit: Unit): uPlot.Options {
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
        ...UNITS[unit].axis,
        size: 60,
        grid: { stroke: GRID_COLOUR, width: 1 },
        values: (_plot, values) => values.map((value) => UNITS[unit].label(value)),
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

export function Chart({ lines, format, unit = "plain" }: Props) {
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
    const plot = new uPlot({ ...options(lines.length, unit), hooks }, [[]], element);
    const observer = new ResizeObserver(() =>
      plot.setSize({ width: element.clientWidth, height: HEIGHT_PX }),
    );
    observer.observe(element);
    setPlot(plot);
    return () => {
      observer.disconnect();
      plot.destroy();
    };
  }, [lines.length, unit]);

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
