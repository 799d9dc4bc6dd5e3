"""Settings of the motion features and multiple kernel learning of Özkan et al."""

from typing import Annotated

from pydantic import AfterValidator, Field

from worktop.models.rig import Table

SIGNED_KERNELS = ("gaussian", "polynomial")
"""The kinds that suit any numbers. The others need histograms."""
KERNELS = (*SIGNED_KERNELS, "chi2", "h-int", "jpl-int", "dc-int")


def parse_kernel(name: str) -> tuple[str, float]:
    """`kind` or `kind:number`. The number is a polynomial's degree, and multiplies another kernel's γ."""
    kind, _, number = name.partition(":")
    if kind not in KERNELS:
        raise ValueError(f"unknown kernel {kind!r}; choose from {', '.join(KERNELS)}")
    value = float(number or (2 if kind == "polynomial" else 1))
    if kind == "polynomial" and value not in range(1, 6):
        raise ValueError(f"{name}: the degree must be 1, 2, 3, 4 or 5")
    if not 0 < value <= 1000 or (kind == "h-int" and number):
        raise ValueError(f"{name}: h-int takes no number, and the others one above 0 and up to 1000")
    return kind, value


def _known(name: str) -> str:
    parse_kernel(name)
    return name


def _signed(name: str) -> str:
    if parse_kernel(name)[0] not in SIGNED_KERNELS:
        raise ValueError(f"{name} needs histograms; choose from {', '.join(SIGNED_KERNELS)}")
    return name


Kernel = Annotated[str, AfterValidator(_known)]
SignedKernel = Annotated[str, AfterValidator(_signed)]
Words = Annotated[int, Field(ge=2, le=4000)]


class MotionSettings(Table):
    rate_hz: float = Field(default=15, ge=5, le=60)
    """How often descriptors are made, whatever the camera's rate."""
    hof_cells: int = Field(default=3, ge=1, le=16)
    """Along each side of the frame."""
    hof_span_s: float = Field(default=0.1, gt=0, le=2)
    hof_words: Words = 256
    log_c_span_s: float = Field(default=0.2, gt=0, le=2)
    log_c_words: Words = 256
    cuboid_sigma_px: float = Field(default=4, ge=4, le=32)
    cuboids_at_once: int = Field(default=16, ge=1, le=200)
    """Only the strongest are kept, since a moving camera excites the detector everywhere."""
    cuboid_words: Words = 256
    appearance_cell_px: int = Field(default=32, ge=8, le=160)
    appearance_sigma_px: float = Field(default=80, gt=0)
    appearance_words: Words = 32


class MklSettings(Table):
    histogram_kernels: tuple[Kernel, ...] = Field(
        default=("gaussian", "chi2", "h-int", "dc-int"), min_length=1, max_length=16
    )
    """Each histogram feature gets one of each."""
    other_kernels: tuple[SignedKernel, ...] = Field(
        default=("gaussian", "gaussian:4", "polynomial"), min_length=1, max_length=16
    )
    channel_kernel: Kernel = "dc-int"
    """What `multi-channel` uses for every histogram; other features get a Gaussian."""
    gap: float = Field(default=0.01, gt=0, lt=1)
    """SimpleMKL stops at this duality gap, as a share of its objective."""
    trials: int = Field(default=50, ge=1, le=500)
    draw_share: float = Field(default=0.5, gt=0, le=1)
    """Draws in each trial of Boosted MKL, with replacement, as a share of the training set."""
    seed: int = Field(default=0, ge=0)
