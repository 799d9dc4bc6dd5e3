"""A one-vs-one SVM on a given kernel, and posteriors from its pairwise margins."""

import numpy as np

from worktop.models.arrays import Arrays, Floats, Ints, compiled
from worktop.models.classifiers.classifier import expect, expect_indices, softmax

_ABSENT_MARGIN = 50.0  # by which a class with no training windows loses to every other
_UNCALIBRATED = (3.0, 1.0)  # slope and sharpness, where nothing could be held out


def train_machine(
    gram: Floats, truth: Ints, classes: int, cost: float, weights: Floats | None = None
) -> Arrays:
    """`support` indexes the training windows, and `owners` are their classes. Vector v's coefficient
    against class c is `duals[v, c]`. `offsets[i, j]` is added to the margin of i over j.
    """
    from sklearn.svm import SVC  # serving never loads scikit-learn

    present = np.unique(truth)
    known = np.isin(np.arange(classes), present).astype(np.float32)
    offsets = _ABSENT_MARGIN * (known[:, None] - known)
    support, duals = np.zeros(1, np.int64), np.zeros((1, classes), np.float32)
    if len(present) > 1:
        machine = SVC(C=cost, kernel="precomputed").fit(gram, truth, sample_weight=weights)
        support = machine.support_.astype(np.int64)
        duals = np.zeros((len(support), classes), np.float32)
        for owner in present:
            own = truth[support] == owner
            duals[np.ix_(own, present[present != owner])] = np.abs(machine.dual_coef_[:, own]).T
        first, second = (present[index] for index in np.triu_indices(len(present), 1))
        intercepts = machine.intercept_ * (-1 if len(present) == 2 else 1)  # scikit-learn flips two classes
        offsets[first, second], offsets[second, first] = intercepts, -intercepts
    return {"support": support, "owners": truth[support].astype(np.int64), "duals": duals, "offsets": offsets}


def check_machine(machine: Arrays, vectors: int, classes: int) -> None:
    expect(machine, owners=(vectors,), duals=(vectors, classes), offsets=(classes, classes))
    expect_indices(machine, owners=classes)


def margins(machine: Arrays, kernel: Floats) -> Floats:
    """(windows, classes, classes): the margin of each class over each other, from (windows, support)."""
    pulls = _pulls(kernel, machine["owners"], machine["duals"])
    return np.asarray(pulls - pulls.transpose(0, 2, 1) + machine["offsets"])


def posterior(pairwise: Floats, calibration: Floats) -> Floats:
    """Couples the margins as Price et al. (1995) do; `calibration` is slope, sharpness and class biases."""
    losses = np.exp(np.clip(-calibration[0] * pairwise, -60, 60)).sum(axis=2)
    return softmax(calibration[2:] - calibration[1] * np.log(losses))


def calibrate(pairwise: Floats, truth: Ints) -> Floats:
    """The calibration under which held-out margins make the truth most likely, with a weak prior."""
    from scipy.optimize import minimize

    classes = pairwise.shape[1]
    start = np.concatenate((_UNCALIBRATED, np.zeros(classes)))
    # A window says nothing of calibration if its class was missing from the fold that judged it.
    judged = pairwise[np.arange(len(truth)), truth].min(axis=1) > -_ABSENT_MARGIN / 2
    pairwise, truth = pairwise[judged].astype(float), truth[judged]

    def cost(calibration: Floats) -> float:
        likelihoods = posterior(pairwise, calibration)[np.arange(len(truth)), truth]
        return float(np.square(calibration - start).sum() * 2 - np.log(likelihoods + 1e-6).sum())

    bounds = [(0.5, 20), (0.2, 5)] + [(-3, 3)] * classes
    return np.asarray(minimize(cost, start, bounds=bounds, options={"maxiter": 30, "ftol": 1e-5}).x)


@compiled
def _pulls(kernel: Floats, owners: Ints, duals: Floats) -> Floats:
    classes = duals.shape[1]
    pulls = np.zeros((len(kernel), classes, classes), np.float32)
    for window in range(len(kernel)):
        for vector, owner in enumerate(owners):
            for other in range(classes):
                pulls[window, owner, other] += kernel[window, vector] * duals[vector, other]
    return pulls
