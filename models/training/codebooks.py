"""Codebooks by k-means on a sample of descriptors (thesis 7.2.1)."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from worktop.models.arrays import Floats
from worktop.models.features import feature_type
from worktop.models.features.bag_of_words import BagOfWords
from worktop.models.settings import Settings
from worktop.models.training.trace import Trace
from worktop.models.training.workshop import Workshop

_PER_MOMENT = 25  # more would be near copies of each other


def learn_codebooks(
    traces: Sequence[Trace], settings: Settings, names: Sequence[str], workshop: Workshop
) -> dict[str, Floats]:
    features = (feature_type(name)(settings, 0) for name in names)
    bags = {name: bag for name, bag in zip(names, features, strict=True) if isinstance(bag, BagOfWords)}
    if not bags:
        return {}
    quota = -(-settings.features.codebook_samples // len(traces))
    samples = workshop.map("sampling descriptors", _sample, [(trace, bags, quota) for trace in traces])
    restarts = settings.features.codebook_restarts
    tasks = [
        (np.concatenate([found[name] for found in samples]), bag.words, restarts)
        for name, bag in bags.items()
    ]
    return dict(zip(bags, workshop.map("learning codebooks", cluster, tasks), strict=True))


def cluster(descriptors: Floats, words: int, restarts: int) -> Floats:
    """(words, size) centres. With too few descriptors to cluster, they are the words, repeated."""
    from sklearn.cluster import KMeans

    distinct = np.unique(descriptors, axis=0)
    if len(distinct) <= words:
        return np.resize(distinct, (words, descriptors.shape[1])).astype(np.float32)
    with threadpool_limits(1):  # the order of a threaded sum varies
        means = KMeans(words, n_init=restarts, max_iter=50, random_state=0).fit(descriptors)
    return np.asarray(means.cluster_centers_, np.float32)


def _sample(trace: Trace, bags: dict[str, BagOfWords], quota: int) -> dict[str, Floats]:
    random = np.random.default_rng(0)
    moments = max(1, len(trace.times_ns))
    share, each = 2 * quota / _PER_MOMENT / moments, max(_PER_MOMENT, 2 * quota // moments)
    found: dict[str, list[Floats]] = {
        name: [np.empty((0, bag.descriptor_size), np.float32)] for name, bag in bags.items()
    }
    for moment in trace.moments():
        if moment.seen and random.random() < share:
            for name, bag in bags.items():
                found[name].append(random.permutation(bag.descriptors(moment))[:each].copy())
    return {name: random.permutation(np.concatenate(parts))[:quota] for name, parts in found.items()}
