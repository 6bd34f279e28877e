"""Filling real data frames: errors, intervals, pooled inference, time and memory."""

import warnings
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import frame_peers, frames, tables
from benchmarks.harness import Side, job, print_heading, print_line, run_once

SEEDS = {"random": 0, "runs": 1, "mixed": 2}
PEERS = [
    Side("forest", frame_peers.forest, "imputers", warm=False),
    Side("line", frame_peers.line, "imputers", warm=False),
    Side("miceforest", frame_peers.mice_forest, "imputers", warm=False),
]


def our_frame(path, _):
    import lacunar as lc

    warnings.simplefilter("ignore", lc.DataWarning)
    frame = pd.read_csv(path)
    lc.Imputer().fit_transform(
        frame[:60]
    )  # Loads the kernels and scikit-learn, as a peer's set-up does.
    return lambda: partial(frame_peers.as_answer, lc.Imputer().fit_transform(frame))


def holed_file(name, masking):
    holed = frames.hide(frames.load(name), masking, SEEDS[masking])
    return tables.cached(f"{name}-{masking}.csv", partial(holed.to_csv, index=False))


def peer_fills(side, name, masking):
    """Return a peer's filled frame. It is cached, since the peers take most of the time."""

    def write(path):
        arguments = holed_file(name, masking), frames.FRAMES[name].group
        pd.DataFrame(run_once(side, arguments).answer).to_csv(path, index=False)

    return pd.read_csv(tables.cached(f"{name}-{masking}-{side.package}.csv", write))


def coverage(imputer, holed, frame):
    """Return the share of the hidden numbers that lie in their 90% intervals."""
    lines = imputer.intervals(holed).dropna(subset="lower")
    truth = frame.to_numpy(object)[lines.row, frame.columns.get_indexer(lines.field)].astype(float)
    return ((lines.lower <= truth) & (truth <= lines.upper))[~np.isnan(truth)].mean()


def compare(names, masking, peers=PEERS):
    import lacunar as lc

    warnings.simplefilter("ignore", lc.DataWarning)
    print(f"\nHoles: {masking}.\n")
    print_heading("", "lacunar", *(side.package for side in peers), "Ratio", "Coverage")
    ratios, shares = [], []
    for name in names:
        frame, holed = frames.load(name), pd.read_csv(holed_file(name, masking))
        imputer = lc.Imputer().fit(holed)
        filled = [imputer.transform(holed), *(peer_fills(side, name, masking) for side in peers)]
        ours, *others = (frames.error(own, holed, frame) for own in filled)
        ratios.append(ours / min(others[:2]))
        shares.append(coverage(imputer, holed, frame))
        print_line(name, *(f"{x:.3f}" for x in (ours, *others, ratios[-1])), f"{shares[-1]:.1%}")
    mean = np.exp(np.mean(np.log(ratios)))
    print_line("Mean", *[""] * (1 + len(peers)), f"{mean:.3f}", f"{np.mean(shares):.1%}")


@job("frames")
def real_frames():
    """15% of ten frames' numbers hidden. The ratio is to the better of the forest and the line."""
    for masking in "random", "runs":
        compare(frames.DEVELOPED_ON, masking)


@job("frames-unseen")
def unseen_frames():
    """The same on five frames that played no part in the design."""
    for masking in "random", "runs":
        compare(frames.UNSEEN, masking)


@job("frames-categories")
def frames_categories():
    """15% of the numbers and the categories hidden. The share of categories filled rightly."""
    import lacunar as lc

    peers = PEERS[0], PEERS[2]
    print_heading("", "lacunar", *(side.package for side in peers))
    for name in frames.FRAMES:
        if frames.categories(frame := frames.load(name)):
            holed = pd.read_csv(holed_file(name, "mixed"))
            filled = [
                lc.Imputer().fit_transform(holed),
                *(peer_fills(side, name, "mixed") for side in peers),
            ]
            print_line(name, *(f"{frames.share_right(own, holed, frame):.1%}" for own in filled))


@job("frames-time")
def frames_time():
    """Fitting and filling each frame of over 1,000 rows, and 100,000 x 30 with curved relations."""

    def write(path):
        random = np.random.default_rng(0)
        causes = random.normal(size=(100_000, 5))
        values = causes @ random.normal(size=(5, 30))
        values[:, ::3] = np.exp(values[:, ::3] / 3)
        values[:, 1::3] = np.sin(values[:, 1::3]) + causes[:, :1] * causes[:, 1:2]
        frame = pd.DataFrame(values + random.normal(0, 0.1, values.shape)).add_prefix("x")
        frames.hide(frame, "random", 0).round(4).to_csv(path, index=False)

    ours = Side("lacunar", our_frame, warm=False)
    print_heading("", "Seconds", "The forest's", "Share", "Peak MB")
    for name in (name for name in frames.FRAMES if len(frames.load(name)) > 1000):
        own, other = (
            run_once(side, [holed_file(name, "random"), None]) for side in (ours, PEERS[0])
        )
        times = own.seconds, other.seconds, own.seconds / other.seconds
        print_line(name, *(f"{x:.2f}" for x in times), f"{own.peak / 1e6:,.0f}")
    run = run_once(ours, [tables.cached("long-frame.csv", write), None])
    print_line("100,000 x 30", f"{run.seconds:.1f}", "", "", f"{run.peak / 1e6:,.0f}")


def slope_is_covered(seed, pattern):
    """Regress y on x and z in 200 rows with holes, and say whether x's interval holds its 0.5."""
    import lacunar as lc

    random = np.random.default_rng(seed)
    z, noise, error = random.normal(size=(3, 200))
    x = 0.5 * z + noise
    frame = pd.DataFrame({"x": x, "z": z, "y": 0.5 * x + 0.5 * z + error})
    if pattern == "at random":
        frame = frame.mask(random.random(frame.shape) < 0.2)
    else:
        frame["x"] = frame.x.mask(random.random(200) < 1 / (1 + np.exp(0.6 - frame.y)))
    slopes, variances = [], []
    for drawn in lc.Imputer().fit(frame).sample(frame, 10):
        design = np.column_stack([drawn.x, drawn.z, np.ones(200)])
        solution, squares, *_ = np.linalg.lstsq(design, drawn.y)
        slopes.append(solution[0])
        variances.append(squares[0] / 197 * np.linalg.inv(design.T @ design)[0, 0])
    line = lc.pool(slopes, variances, df=197).iloc[0]
    return line.lower <= 0.5 <= line.upper, line.estimate, line.standard_error


@job("pooling")
def pooling(seeds=range(300)):
    """How often the pooled 95% interval of 10 draws covers a slope of 0.5, in 300 tables."""
    warnings.simplefilter("ignore")
    print_heading("Holes", "Coverage", "Mean slope", "Its spread", "Mean standard error")
    for pattern in "at random", "in x, where y is high":
        covered, slopes, errors = np.array([slope_is_covered(seed, pattern) for seed in seeds]).T
        figures = slopes.mean(), slopes.std(), errors.mean()
        print_line(pattern, f"{covered.mean():.1%}", *(f"{x:.3f}" for x in figures))
