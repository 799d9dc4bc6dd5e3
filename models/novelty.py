"""Novelty detection: whether a movement is like any that a model was trained on.

A classifier shares all probability among its classes, however unlike them its input is. So each feature
also gets a detector, whose evidence is a log likelihood ratio of "taught" to "untaught".
"""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from worktop.models.arrays import Arrays, Bools, Floats, Ints
from worktop.models.classifiers.base import expect, inner_folds, normalized, under
from worktop.models.features.embedding import EMBEDDING
from worktop.models.features.feature import Feature
from worktop.models.features.history import COLUMN_NAMES, HISTORY, just_moved
from worktop.models.features.values import VALUE_HISTORY
from worktop.models.rig import IMAGES, VALUES

MAX_EVIDENCE = 4.0
"""No single window counts for more than this, either way."""

# Only the last few seconds, and nothing relative to the pose at rest: the other columns of `history` tell
# one recording from another, so a detector that saw them would reject the next meal. Nor angular rates,
# which the synthetic movement lacks.
_SCALES = ("0.25s", "1s", "3s")
_RECENT = [
    COLUMN_NAMES.index(name)
    for name in (
        *(f"{name}_{scale}" for name in ("moved", "jerk", "force", "excess", "stride") for scale in _SCALES),
        *(f"jerk_trend_{scale}" for scale in _SCALES[:2]),
        *(f"{axis}_mean_{scale}" for axis in "xyz" for scale in _SCALES),
        *(f"{axis}_jerk_{scale}" for axis in "xyz" for scale in _SCALES[1:]),
        *(f"handled_spread_{axis}_{scale}" for axis in "xyz" for scale in _SCALES[1:]),
        *(f"handled_force_{scale}" for scale in _SCALES[1:]),
        *(f"{tick}_{axis}" for tick in ("latest", "earlier", "earliest") for axis in "xyz"),
        *("earlier_step", "earliest_step", "pose_shift_0.25s"),
        *("moved_10s", "jerk_10s", "moving_length", "busy_length"),
    )
]
_JERK, _AWAKE = map(COLUMN_NAMES.index, ("jerk_1s", "awake_1s"))
_WIDTHS = (64, 32)
_EPOCHS, _MIN_ROWS, _MAX_ROWS = 8, 3000, 40_000
_TUMBLING, _VIBRATION = -2, -1  # the network's last two outputs; the others are the utensils
# Brisk chopping is much like vibration. But a machine wakes many sensors at once, and a cook has two hands.
_VIBRATION_MARGIN, _MARGIN_AMONG_MANY, _MANY = -0.5, 1.0, 4
_LOWEST_THRESHOLD = -2.0
_COMPANY_S, _MOST_FOR_COMPANY = 20.0, 0.5
_MOTION_WEIGHT = 0.5  # a real cook's odd spells last longer than those of other features

_PROTOTYPES, _NULL_PROTOTYPES = 64, 16
_USUAL_PERCENTILE = 95
_LEAST_RADIUS = 0.2  # of the training windows' spread
_FILMED_MEALS = 4  # the picture's movement varies little between meals, and more margin lets other scenes in
_VALUES_MARGIN = 1.3  # one stray report shows for minutes, so odd windows come as whole activities
_STEEPNESS = 12.0
_MOST_RESIDUAL, _RESIDUAL_MARGIN = 1.1, 1.25
_DOUBTFUL_RESIDUALS = (1.1, 1.5)  # times the usual one: where trust begins to fall, and where it is least
_LEAST_TRUST = 0.78  # `null` gets the rest, so the label leaves it only for a class that is clear


class MotionDetector:
    """A small network that tells each utensil's movement in training from synthetic tumbling and vibration.

    This is density estimation by classification: its outputs are log likelihoods, up to a constant. It also
    counts whether the utensil is used alone or with others, as a serving spoon is with the bowl.
    """

    def __init__(self, arrays: Arrays, feature: Feature) -> None:
        self.arrays, self._utensils = arrays, feature.parts
        for layer, shape in enumerate(pairwise((len(_RECENT), *_WIDTHS, self._utensils + 2))):
            expect(arrays, **{f"weights{layer}": shape, f"biases{layer}": shape[1:]})
        expect(arrays, threshold=(1,), company=(self._utensils, 2))

    @staticmethod
    def fit(each: Floats, outliers: Callable[[int], tuple[Floats, Floats]], meals: int) -> Arrays:
        """Train on `history` as (windows, utensils, columns); nothing is learned if no utensil moves.

        `outliers` makes histories of one utensil, tumbling and vibrating, to set against so many real ones.
        The fewer the `meals`, the less they show of how the next will go. So the more they are blurred, the
        more each utensil borrows from the others, and the more of the tumbling is let through.
        """
        from sklearn.exceptions import ConvergenceWarning  # serving never loads scikit-learn
        from sklearn.neural_network import MLPClassifier

        blur, borrowed_share, accepted_share = 0.15 + 0.4 / meals, 0.3 / meals, 0.12 + 0.1 / meals
        random = np.random.default_rng(0)
        windows, utensils = np.nonzero(just_moved(each))
        if not len(utensils):
            return {}
        odds = np.bincount(utensils)[utensils] ** -0.5  # the knife must not drown the pepper
        count = int(np.clip(2 * len(utensils), _MIN_ROWS, _MAX_ROWS))
        rows = random.choice(len(utensils), count, p=odds / odds.sum())
        tumbling, vibration = (part[:, _RECENT] for part in outliers(count))
        X = np.vstack((each[windows[rows], utensils[rows]][:, _RECENT], tumbling, vibration), dtype="f")
        owners = np.where(random.random(count) < borrowed_share, np.roll(utensils[rows], 1), utensils[rows])
        y = np.concatenate((owners, np.repeat((_TUMBLING, _VIBRATION), (len(tumbling), len(vibration)))))
        mean, spread = X[:count].mean(axis=0), X[:count].std(axis=0) + 0.1
        network = MLPClassifier(
            _WIDTHS, alpha=0.02, batch_size=256, learning_rate_init=2e-3, max_iter=_EPOCHS, random_state=0
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            network.fit((X - mean) / spread + blur * random.standard_normal(X.shape, np.float32), y)

        weights, biases = network.coefs_, network.intercepts_
        weights[0] /= spread[:, None]
        biases[0] -= mean @ weights[0]
        outputs, counts = np.unique(y, return_counts=True)
        biases[-1] -= np.log(counts)
        # A utensil that never moved gets the output of the tumbling, and then falls well short of it.
        taken = np.zeros(each.shape[1] + 2, int)
        taken[outputs] = np.arange(len(outputs))
        weights[-1], biases[-1] = weights[-1][:, taken], biases[-1][taken]
        biases[-1][:_TUMBLING] -= 2 * MAX_EVIDENCE * (taken[:_TUMBLING] == 0)
        arrays = {f"weights{layer}": array for layer, array in enumerate(weights)}
        arrays |= {f"biases{layer}": array for layer, array in enumerate(biases)}
        logits = _forward(arrays, tumbling)
        ratios = logits[:, np.unique(utensils)] - logits[:, _TUMBLING, None]
        threshold = np.quantile(ratios, [1 - accepted_share]).clip(_LOWEST_THRESHOLD)

        uses = np.ones((each.shape[1], 2))
        np.add.at(uses, (utensils, _in_company(each)[windows].astype(int)), 1)
        # Untaught movement is taken to be alone half of the time.
        company = np.log(2 * normalized(uses).clip(0.04 + 0.15 / meals)).clip(max=_MOST_FOR_COMPANY)
        return arrays | {"threshold": threshold, "company": company}

    def evidence(self, vector: Floats) -> float | None:
        """The mean over the utensils that have just moved, by how hard each moves; None if none has."""
        each = vector.reshape(self._utensils, -1)
        [moving] = np.nonzero(just_moved(each))
        if not len(moving):
            return None
        total = weight = 0.0
        thresholds = self.arrays["threshold"] - self.arrays["company"][:, int(_in_company(each))]
        are_many = np.count_nonzero(each[:, _AWAKE] > 0.5) >= min(_MANY, self._utensils)
        margin = _MARGIN_AMONG_MANY if are_many else _VIBRATION_MARGIN
        outputs = _forward(self.arrays, each[moving][:, _RECENT])
        for utensil, logits in zip(moving.tolist(), outputs.tolist(), strict=True):
            familiar = logits[utensil] - logits[_TUMBLING] - thresholds[utensil]
            handled = max(logits[utensil], logits[_TUMBLING]) - logits[_VIBRATION] - margin
            vigour = math.expm1(each[utensil, _JERK]) + 1e-3
            total, weight = total + vigour * _clipped(min(familiar, handled)), weight + vigour
        return _MOTION_WEIGHT * total / weight


def _in_company(histories: Floats) -> Bools:
    """Whether more than one utensil has been in use lately, for (..., utensils, columns) histories."""
    return np.asarray(just_moved(histories, _COMPANY_S).sum(axis=-1) > 1)


def _forward(arrays: Arrays, X: Floats) -> Floats:
    for layer in range(len(_WIDTHS) + 1):
        X = (np.maximum(X, 0) if layer else X) @ arrays[f"weights{layer}"] + arrays[f"biases{layer}"]
    return X


def _clipped(evidence: float) -> float:
    return min(max(evidence, -MAX_EVIDENCE), MAX_EVIDENCE)


class DistanceDetector:
    """For any feature: the distance to the nearest prototype of the training windows, against a radius.

    Histograms are compared by Hellinger distance, and other vectors after scaling each column's range in
    training to 1. Beyond that range the scale stretches, so that one wild column shows among hundreds.
    """

    def __init__(self, arrays: Arrays, feature: Feature) -> None:
        self.arrays, self._is_histogram = arrays, feature.is_histogram
        count = len(arrays["named"])
        expect(
            arrays, prototypes=(count, feature.size), named=(count,), ranges=(2, feature.size), radius=(1,)
        )
        self._prototypes, self._named = arrays["prototypes"].astype("f"), arrays["named"] > 0
        self._squares = np.square(self._prototypes).sum(axis=1)
        if min(arrays["radius"][0], arrays["ranges"][1].min()) <= 0 or not self._named.any():
            raise ValueError("it takes every movement for an unknown one")

    @staticmethod
    def fit(X: Floats, y: Ints, groups: Ints, null: int, feature: Feature, meals: int) -> Arrays:
        """The radius holds nearly all held-out activity, with more margin the fewer the `meals`."""
        from sklearn.metrics import pairwise_distances_argmin_min

        named = y != null
        if not named.any():
            return {}
        margin = 1.15 + 0.6 / max(meals, _FILMED_MEALS if feature.needs == IMAGES else 1)
        margin *= _VALUES_MARGIN if feature.needs == VALUES else 1
        spans = np.ptp(X, axis=0)
        ranges = np.stack((X.min(axis=0) + spans / 2, np.where(spans > 0, spans, 1)), dtype=np.float32)
        points = _embedded(X, ranges, feature.is_histogram)
        active, y, distances = points[named], y[named], np.zeros(np.count_nonzero(named))
        for train, test in inner_folds(groups[named]):
            prototypes = _prototypes(active[train], _PROTOTYPES)
            distances[test] = pairwise_distances_argmin_min(active[test], prototypes)[1]
        usual = max(
            np.percentile(distances, _USUAL_PERCENTILE),
            *(np.median(distances[y == number]) for number in np.unique(y)),  # no rare class is cut off
            _LEAST_RADIUS * math.sqrt(points.var(axis=0).sum()),
            1e-3,
        )
        own, idle = _prototypes(active, _PROTOTYPES), _prototypes(points[~named], _NULL_PROTOTYPES)
        return {
            "prototypes": np.vstack((own, idle)),
            "named": (np.arange(len(own) + len(idle)) < len(own)).astype(np.uint8),
            "ranges": ranges,
            "radius": np.array([margin * usual], np.float32),
        }

    def evidence(self, vector: Floats) -> float | None:
        """Positive within the radius of an activity; None if it is more like what was taught as `null`."""
        point = _embedded(vector, self.arrays["ranges"], self._is_histogram)
        squares = (self._squares - 2 * (self._prototypes @ point) + point @ point) / self.arrays[
            "radius"
        ] ** 2
        nearest = float(squares[self._named].min())
        if squares.min() < min(nearest, 1):
            return None
        return _clipped(-_STEEPNESS / 2 * math.log(max(nearest, 1e-6)))


class ResidualDetector:
    """For `embedding`: how much of the picture the principal components of training leave out.

    The unit is the whole variance of training. The same work on another day or at another worktop stays
    below 1, although it is far from every training window, so a `DistanceDetector` would reject it.
    """

    def __init__(self, arrays: Arrays, feature: Feature) -> None:
        expect(arrays, usual=(1,))
        self._usual = arrays["usual"].item()
        self._threshold = max(_RESIDUAL_MARGIN * self._usual, _MOST_RESIDUAL)
        if self._usual <= 0:
            raise ValueError("it takes every sight for an unknown one")

    @staticmethod
    def fit(X: Floats) -> Arrays:
        """Note the usual residual, which is greater if the components are of other windows, as in `adapt`."""
        seen = X[X[:, -1] > 0, -1]
        return {"usual": np.percentile(seen, [_USUAL_PERCENTILE]).astype(np.float32)} if len(seen) else {}

    def trust(self, vector: Floats) -> float:
        """The share of a posterior that is believed: less for a sight that is somewhat unfamiliar."""
        return float(np.interp(vector[-1] / self._usual, _DOUBTFUL_RESIDUALS, (1, _LEAST_TRUST)))

    def evidence(self, vector: Floats) -> float | None:
        """Positive below the threshold; None if nothing has been seen lately."""
        residual = float(vector[-1])
        return _clipped(_STEEPNESS * math.log(self._threshold / residual)) if residual > 0 else None


_DETECTORS: dict[str, type[MotionDetector | ResidualDetector | DistanceDetector]] = {
    HISTORY: MotionDetector,
    EMBEDDING: ResidualDetector,
}


class Novelty:
    """A model's detectors: a set for the training recordings, and after `adapt` one for the cook's."""

    def __init__(self, sets: Sequence[Arrays], features: Mapping[str, Feature]) -> None:
        """Each set has its arrays under each feature's name. Raises ValueError if they do not fit."""
        self.sets = tuple(sets)
        self._detectors = {
            name: [
                _DETECTORS.get(name, DistanceDetector)(own, feature)
                for arrays in sets
                if (own := under(name, arrays))
            ]
            for name, feature in features.items()
        }

    def evidence(self, vectors: Mapping[str, Floats]) -> float | None:
        """That of the most doubtful of these features, by the set that knows it best, if any can tell.

        Values count only where there is nothing else: an open fridge does not make cutting strange. Nor
        does a strange sight, such as new sleeves, where the utensils can tell.
        """
        found = (
            max(_known(each.evidence(vector) for each in self._detectors[name]), default=None)
            for name, vector in vectors.items()
            if (name != VALUE_HISTORY or len(vectors) == 1) and (name != EMBEDDING or HISTORY not in vectors)
        )
        return min(_known(found), default=None)

    def trust(self, vectors: Mapping[str, Floats]) -> float:
        """The share of the posterior that is believed, by the set that knows the sight best."""
        detectors = self._detectors[EMBEDDING] if EMBEDDING in vectors and HISTORY not in vectors else ()
        return max(
            (each.trust(vectors[EMBEDDING]) for each in detectors if isinstance(each, ResidualDetector)),
            default=1,
        )


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _embedded(vectors: Floats, ranges: Floats, is_histogram: bool) -> Floats:
    """`ranges` is (2, columns): each column's middle and span."""
    if is_histogram:
        return np.sqrt(vectors, dtype=np.float32)
    return np.asarray(np.sinh(2 * ((vectors - ranges[0]) / ranges[1]).clip(-3, 3)) / 2, np.float32)


def _prototypes(points: Floats, count: int) -> Floats:
    from sklearn.cluster import KMeans

    distinct = np.unique(points, axis=0)
    if len(distinct) <= count:
        return distinct
    return np.asarray(KMeans(count, n_init=1, max_iter=20, random_state=0).fit(distinct).cluster_centers_)
