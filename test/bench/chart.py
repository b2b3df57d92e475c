"""Draws the times of the loads."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.measure import duration

OURS, OTHERS = "#336791", "#b5b5b5"


def draw(charts: Mapping[str, Mapping[str, float]], messages: int, path: Path) -> None:
    figure = Figure(figsize=(8, 0.4 + 1.9 * len(charts)), layout="constrained")
    panels = figure.subplots(len(charts), squeeze=False, sharex=True)[:, 0]
    for axes, (title, times) in zip(panels, charts.items(), strict=True):
        names = sorted(times, key=lambda name: -times[name])
        bars = axes.barh(
            [name.replace("`", "") for name in names],
            [times[name] for name in names],
            color=[OURS if name.startswith("kafka_source") else OTHERS for name in names],
        )
        axes.bar_label(bars, [duration(times[name]) for name in names], padding=4)
        axes.set_title(title, loc="left")
        axes.margins(x=0.1)
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel(f"Seconds for {messages:,} messages")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "kafka_source"}):
        figure.savefig(path, metadata={"Date": None})
