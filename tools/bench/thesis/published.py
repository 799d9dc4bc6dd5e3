"""The thesis's figures, all from 50 Salads or its one annotated sequence."""

USE, STATS, PLACES = "object-use", "accel-stats", "device-locations"
REFERENCE, ABSOLUTE, RETLETS = "reference-tracklets", "absolute-tracklets", "retlets"

FORESTS = {
    ((USE,), "early"): (0.41, 0.48),
    ((STATS,), "early"): (0.62, 0.64),
    ((PLACES,), "early"): (0.26, 0.22),
    ((REFERENCE,), "early"): (0.52, 0.49),
    ((USE, STATS), "early"): (0.63, 0.66),
    ((REFERENCE, STATS), "early"): (0.67, 0.67),
    ((USE, REFERENCE, STATS), "early"): (0.67, 0.68),
    ((USE, STATS), "sum"): (0.43, 0.49),
    ((USE, STATS), "product"): (0.44, 0.50),
    ((REFERENCE, STATS), "sum"): (0.63, 0.67),
    ((REFERENCE, STATS), "product"): (0.65, 0.67),
    ((USE, REFERENCE, STATS), "sum"): (0.62, 0.65),
    ((USE, REFERENCE, STATS), "product"): (0.64, 0.66),
    ((USE, REFERENCE, STATS), "forest"): (0.65, 0.67),
}
"""Table 7.4: precision and recall, by features and fusion."""

SVMS = {
    (USE,): 0.46,
    (ABSOLUTE,): 0.38,
    (REFERENCE,): 0.53,
    (RETLETS,): 0.61,
    (STATS,): 0.64,
    (STATS, ABSOLUTE): 0.66,
    (STATS, REFERENCE): 0.67,
    (STATS, RETLETS, ABSOLUTE): 0.68,
    (STATS, RETLETS, ABSOLUTE, REFERENCE): 0.70,
}
"""Tables 7.3 and 7.5: f."""

KERNEL_NAMES = ("sum-distance", "mean-distance", "sum-kernel")
KERNELS = {
    (STATS, ABSOLUTE): (0.66, 0.66, 0.66),
    (STATS, REFERENCE): (0.64, 0.65, 0.67),
    (STATS, RETLETS): (0.68, 0.67, 0.68),
    (STATS, REFERENCE, RETLETS): (0.68, 0.69, 0.70),
}
"""Table 7.6: f."""

GAINS = {"combination": 0.017, "joint-svm": 0.020, "weighted-knn": 0.020}
"""Section 7.4: in f, from one recording of the same cook."""

ERRORS_PX = {
    ("grid", "tdt", "fixed", True): 49,
    ("grid", "tdt", "measured", True): 106,
    ("grid", "tdt", "fixed", False): 79,
    ("klt", "tdt", "fixed", True): 76,
    ("klt", "tdt", "measured", True): 167,
    ("klt", "tdt", "fixed", False): 134,
    ("grid", "ncc", "fixed", True): 114,
}
"""Table 7.2 and section 7.1.2: by tracker, scorer, depth and whether there is a region of interest."""


def forest_f(features: tuple[str, ...], fusion: str) -> str:
    precision, recall = FORESTS[features, fusion]
    return f"{2 * precision * recall / (precision + recall):.2f}"
