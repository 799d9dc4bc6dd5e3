"""Boosted MKL: Algorithm 1 of Özkan et al., for any number of classes."""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from worktop.models.arrays import Arrays, Bools, Floats, Ints
from worktop.models.classifiers import one_vs_one
from worktop.models.classifiers.classifier import expect
from worktop.models.classifiers.mkl.method import Kernels, Method, Problem

_MAX_DRAW = 1000  # every trial fits an SVM to each kernel
_ABSENT_VOTES = -50.0  # of a class with no training samples


class Voter(NamedTuple):
    kernel: int
    machine: Arrays
    wrong: Bools


def say(error: float, classes: int) -> float:
    """SAMME's weight. With two classes it is twice AdaBoost's, which gives the same votes and updates."""
    return math.log((1 - error) / error) + math.log(classes - 1)


def reweighted(chances: Floats, wrong: Bools, weight: float) -> Floats:
    raised = chances * np.exp(weight * wrong)
    return np.asarray(raised / raised.sum())


@dataclass(frozen=True)
class Boosted(Method):
    """Each trial draws samples, fits an SVM to each kernel, and keeps the one that errs least on all samples.

    One no better than chance is dropped. One that never errs counts as wrong on half a sample. After either,
    the draw is uniform again. A kernel's weight is its share of the votes.
    """

    cost: float
    trials: int
    draw_share: float
    seed: int

    def learn(self, problem: Problem) -> Arrays:
        random = np.random.default_rng(self.seed)
        count, classes = len(problem.rows), max(2, len(np.unique(problem.truth)))
        size = min(math.ceil(self.draw_share * count), _MAX_DRAW)
        scales = problem.scales()
        chances = uniform = np.full(count, 1 / count)
        elected: list[tuple[Voter, float]] = []
        for _ in range(self.trials):
            drawn, repeats = np.unique(random.choice(count, size, p=chances), return_counts=True)
            # Ties are common, and must not always go to the first kernel.
            order = random.permutation(len(scales)).tolist()
            voters = [self._voter(problem, number, scales[number], drawn, repeats) for number in order]
            errors = [float(chances @ voter.wrong) for voter in voters]
            error, best = min(errors), voters[int(np.argmin(errors))]
            useful = error < 1 - 1 / classes - 1e-9
            if useful:
                elected.append((best, say(error or 0.5 / count, classes)))
            chances = reweighted(chances, best.wrong, elected[-1][1]) if useful and error else uniform
        return _committee(elected or [(best, 1.0)], problem)

    def margins(self, arrays: Arrays, kernels: Kernels) -> Floats:
        """Differences between the classes' shares of the votes."""
        kernel, votes = cache(kernels), arrays["floor"]
        for trial, number in enumerate(arrays["choices"].argmax(axis=0).tolist()):
            gram = kernel(number)[:, arrays["members"][trial]]
            winners = _winners(one_vs_one.margins(_machine(arrays, trial), gram))
            votes = votes + arrays["choices"][number, trial] * np.eye(len(arrays["floor"]))[winners]
        return np.asarray(votes[:, :, None] - votes[:, None])

    def check(self, arrays: Arrays, kernels: int, vectors: int, classes: int) -> None:
        trials, most = arrays["members"].shape
        expect(arrays, choices=(kernels, trials), floor=(classes,), offsets=(trials, classes, classes))
        expect(arrays, owners=(trials, most), duals=(trials, most, classes))
        if arrays["members"].min() < 0 or arrays["members"].max() >= vectors:
            raise ValueError("unknown support vectors")
        for trial in range(trials):
            one_vs_one.check_machine(_machine(arrays, trial), most, classes)

    def _voter(self, problem: Problem, number: int, scale: float, drawn: Ints, repeats: Ints) -> Voter:
        gram = problem.gram(number, problem.rows[drawn]) * np.float32(scale)
        machine = one_vs_one.train_machine(
            gram[drawn], problem.truth[drawn], problem.classes, self.cost, repeats.astype(float)
        )
        wrong = _winners(one_vs_one.margins(machine, gram[:, machine["support"]])) != problem.truth
        machine["support"] = problem.rows[drawn[machine["support"]]]
        machine["duals"] *= np.float32(scale)
        return Voter(number, machine, wrong)


def _winners(pairwise: Floats) -> Ints:
    """The class whose worst margin against another is best."""
    return np.asarray(np.where(np.eye(pairwise.shape[1]), np.inf, pairwise).min(axis=2).argmax(axis=1))


def _machine(arrays: Arrays, trial: int) -> Arrays:
    return {name: arrays[name][trial] for name in ("owners", "duals", "offsets")}


def _committee(elected: list[tuple[Voter, float]], problem: Problem) -> Arrays:
    """The machines side by side, the shorter ones padded with copies of a vector that has no say."""
    most = max(len(voter.machine["support"]) for voter, _ in elected)
    rows, owners = np.zeros((2, len(elected), most), np.int64)
    duals = np.zeros((len(elected), most, problem.classes), np.float32)
    choices = np.zeros((len(problem.grams), len(elected)))
    for trial, ((kernel, machine, _), weight) in enumerate(elected):
        rows[trial], owners[trial] = np.resize(machine["support"], most), np.resize(machine["owners"], most)
        duals[trial, : len(machine["duals"])] = machine["duals"]
        choices[kernel, trial] = weight
    choices /= choices.sum()
    support, members = np.unique(rows, return_inverse=True)
    return {
        "support": support,
        "members": members.reshape(rows.shape),
        "owners": owners,
        "duals": duals,
        "offsets": np.array([voter.machine["offsets"] for voter, _ in elected]),
        "choices": choices,
        "weights": choices.sum(axis=1),
        "floor": np.where(np.isin(np.arange(problem.classes), problem.truth), 0, _ABSENT_VOTES),
    }
