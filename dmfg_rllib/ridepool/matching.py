"""The integer program of a batch: one option for each vehicle, each request at most once.

    maximise  gain . x   subject to  uses @ x <= 1,  x binary

An option's gain is its score less that of its vehicle accepting nothing. `uses` has a row for
each vehicle and each request.
"""

import highspy
import numpy as np
from scipy.sparse import csc_array

from dmfg_rllib.errors import TrainingError
from dmfg_rllib.kernels.compiling import kernel
from dmfg_rllib.ridepool.options import Options

TOLERANCE = 1e-6
# HiGHS's tolerances are absolute, so gains are scaled until the largest is this.
LARGEST_GAIN = 100.0


def match(options: Options, scores: np.ndarray, gap: float) -> np.ndarray:
    """Each vehicle's row in `options`. The total gain is within the share `gap` of the best."""
    scores = np.ascontiguousarray(scores, np.float64)
    if scores.shape != options.vehicle.shape:
        raise ValueError(f"Got scores of shape {scores.shape} for {len(options.vehicle)} options.")
    if not np.isfinite(scores).all():
        raise TrainingError("An option's score is not a finite number.")
    chosen = options.first[:-1].copy()
    rows, first_entry, entries = _worthwhile(options, scores)
    if len(rows):
        gain = scores[rows] - scores[chosen[options.vehicle[rows]]]
        uses = csc_array((np.ones(len(entries)), entries, first_entry))
        taken = rows[best_packing(gain / gain.max() * LARGEST_GAIN, uses, gap)]
        chosen[options.vehicle[taken]] = taken
    return chosen


def best_packing(gain: np.ndarray, uses: csc_array, gap: float) -> np.ndarray:
    """Solve the program in up to three steps, each far cheaper than the one after it."""
    # The relaxation's optimum bounds the program's, and is most often whole already.
    relaxed, reduced_gain = _solve(gain, uses)
    taken = relaxed > 1 - TOLERANCE
    if (taken | (relaxed < TOLERANCE)).all():
        return taken
    bound = gain @ relaxed

    # Keep its whole part, and solve for what that leaves free.
    free = uses.T @ (uses @ taken) == 0
    taken[free] = _solve(gain[free], uses[:, free], gap)[0] > 0.5
    if gain @ taken >= (1 - gap) * bound:
        return taken

    # Taking an option lowers the bound by its reduced gain, which rules most options out.
    hopeful = taken | (bound + reduced_gain >= gain @ taken - TOLERANCE)
    taken[hopeful] = _solve(gain[hopeful], uses[:, hopeful], gap, start=taken[hopeful])[0] > 0.5
    return taken


def _solve(
    gain: np.ndarray, uses: csc_array, gap: float | None = None, start: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """x and the reduced gains. Without a `gap`, x may be fractional."""
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("threads", 1)
    if gap is None:
        highs.setOptionValue("presolve", "off")
    else:
        highs.setOptionValue("mip_rel_gap", gap)
        # These take longer to start than most of our programs take to solve.
        highs.setOptionValue("mip_heuristic_run_feasibility_jump", False)
        highs.setOptionValue("mip_detect_symmetry", False)
    rows, columns = uses.shape
    highs.passModel(
        columns,
        rows,
        uses.nnz,
        int(highspy.MatrixFormat.kColwise),
        int(highspy.ObjSense.kMaximize),
        0.0,
        gain,
        np.zeros(columns),
        np.full(columns, np.inf),  # a vehicle's row already keeps x at or below 1
        np.full(rows, -np.inf),
        np.ones(rows),
        uses.indptr,
        uses.indices,
        uses.data,
        np.full(columns, gap is not None, np.int32),
    )
    if start is not None:
        highs.setSolution(columns, np.arange(columns, dtype=np.int32), start.astype(float))
    # HiGHS keeps the thread count of its first use, and fails on any other until it is reset.
    highs.resetGlobalScheduler(True)
    try:
        highs.run()
    finally:
        highs.resetGlobalScheduler(True)
    if (status := highs.getModelStatus()) != highspy.HighsModelStatus.kOptimal:
        raise TrainingError(f"HiGHS could not match a batch: {highs.modelStatusToString(status)}.")
    solution = highs.getSolution()
    return np.array(solution.col_value), np.array(solution.col_dual)


@kernel()
def _worthwhile(options: Options, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The options that score above all those they extend, and their columns of `uses`."""
    vehicles = len(options.first) - 1
    best = scores.copy()
    rows, count = np.empty(len(scores), np.int64), 0
    first_entry = np.zeros(len(scores) + 1, np.int32)
    entries = np.empty(len(scores) + options.accepted.sum(), np.int32)
    for row, parent in enumerate(options.parent):
        if parent < 0:
            continue
        if scores[row] <= best[parent]:
            best[row] = best[parent]
            continue
        at, link = first_entry[count], row
        entries[at] = options.vehicle[row]
        while options.parent[link] >= 0:
            at += 1
            entries[at] = vehicles + options.ride[link]
            link = options.parent[link]
        rows[count], first_entry[count + 1] = row, at + 1
        count += 1
    return rows[:count], first_entry[: count + 1], entries[: first_entry[count]]
