"""Draw the speed-ups in performance.md as one chart: python docs/make_speed_chart.py"""

import re
from pathlib import Path

import matplotlib.pyplot as plt

HERE = Path(__file__).parent
AHEAD, BEHIND = "#1f6fb2", "#c4501b"

groups = {}
for section in re.split(r"^## ", (HERE / "performance.md").read_text("utf-8"), flags=re.M):
    if found := re.findall(r"^\| ([^|]+) \|.*\*\*([\d.]+)×\*\*", section, re.M):
        groups[section.partition("\n")[0]] = {name.replace("`", ""): float(ratio) for name, ratio in found}

sizes = [len(rows) + 0.6 for rows in groups.values()]
figure, panels = plt.subplots(
    len(groups), sharex=True, height_ratios=sizes, figsize=(8, 0.2 * sum(sizes) + 2), layout="constrained"
)
for axes, (title, rows) in zip(panels, groups.items(), strict=True):
    places, ratios = range(len(rows)), list(rows.values())
    colours = [AHEAD if ratio >= 1 else BEHIND for ratio in ratios]
    axes.axvline(1, color="0.3", linewidth=1)
    axes.hlines(places, 1, ratios, colours, linewidth=1.5)
    axes.scatter(ratios, places, 22, colours, zorder=3)
    axes.set(xscale="log", ylim=(len(rows) - 0.2, -0.8), yticks=places, yticklabels=list(rows))
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.tick_params(which="both", length=0, labelsize=9)
    axes.grid(axis="x", color="0.9")
    axes.spines[:].set_visible(False)
ticks = [0.5, 1, 2, 5, 10, 20, 50, 100]
panels[-1].set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
panels[-1].set_xlabel("The peer's time over svmqp's. Right of the line, svmqp is the faster.")
figure.savefig(HERE / "speed.png", dpi=110)
