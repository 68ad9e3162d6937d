"""The table and the chart."""

BRIEF = ("Job", "chatspec", "Fastest peer", "Ratio", "Target")
DETAILS = (*BRIEF, "Floor", "Per item", "Peak memory")
NEAR_THE_FLOOR = 1.15


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}".replace("1e+03", "1000")


def size(count):
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"


def times(ratio):
    return f"{int(ratio * 10) / 10}x"


def verdict(result):
    """No job can be much faster than the bare library call under it."""
    if result.ratio >= result.job.target:
        return "met"
    if result.floor is not None and result.ours <= result.floor * NEAR_THE_FLOOR:
        return "at the floor"
    return "**missed**"


def head(columns):
    return f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|"


def row(result, columns):
    job, peer = result.job, result.fastest_peer
    cells = {"Job": job.name, "chatspec": duration(result.ours)}
    cells["Peak memory"] = size(result.peak_bytes)
    if peer:
        cells["Fastest peer"] = f"{peer} {duration(result.peers[peer])}"
        cells["Ratio"] = times(result.ratio)
        cells["Target"] = f"{job.target:g}x {verdict(result)}"
    if job.floor:
        cells["Floor"] = f"{job.floor[0]} {duration(result.floor)}"
    if job.items > 1:
        cells["Per item"] = duration(result.ours / job.items)
    return f"| {' | '.join(cells.get(column, '') for column in columns)} |"


def write_page(path, results):
    """Replace what stands under the page's Results heading."""
    before, heading, rest = path.read_text("utf-8").partition("## Results\n")
    _, next_heading, after = rest.partition("\n## ")
    path.write_text(f"{before}{heading}\n{results}\n{next_heading}{after}", "utf-8")


def draw(results, path):
    import matplotlib

    matplotlib.use("Agg")
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chatspec"})
    from matplotlib import pyplot

    shown = sorted(results, key=lambda one: one.ratio)
    figure, axes = pyplot.subplots(figsize=(10, 0.32 * len(shown) + 1), layout="constrained")
    names = [one.job.name.partition(" (")[0] for one in shown]  # The table has the remarks.
    bars = axes.barh(names, [one.ratio for one in shown], color="#3b6ea5")
    axes.bar_label(bars, [f" {times(one.ratio)} {one.fastest_peer}" for one in shown], fontsize=9)
    axes.axvline(1, color="#444", linewidth=1)
    axes.set(xlim=(0, shown[-1].ratio * 1.3), xlabel="Times as fast as the peer")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(y=0.02)
    figure.savefig(path, metadata={"Date": None})
