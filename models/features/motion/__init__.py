"""The motion features of Özkan et al., which need no utensils, and appearance near each utensil."""

from worktop.models.features.feature import Feature
from worktop.models.features.motion.appearance import JointAppearance
from worktop.models.features.motion.cuboids import Cuboids
from worktop.models.features.motion.hof import Hof
from worktop.models.features.motion.log_c import LogC

FEATURES: dict[str, type[Feature]] = {
    "hof": Hof,
    "log-c": LogC,
    "cuboids": Cuboids,
    "appearance": JointAppearance,
}
