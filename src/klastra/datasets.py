"""Small synthetic data sets on which clustering methods are known to differ.

Each generator returns `(X, labels)`: the rows, and the group that each was drawn from.
"""

from typing import Any

import numpy as np
from sklearn.datasets import make_blobs, make_classification
from sklearn.utils import check_random_state

__all__ = ["long_groups", "million_blobs", "overlapping_groups", "rings", "three_blobs"]

Labelled = tuple[np.ndarray, np.ndarray]


def long_groups(n_samples: int = 1000, *, random_state: Any = 4) -> Labelled:
    """X1: two long groups side by side, which k-means cuts across."""
    return _gaussian_groups(n_samples, random_state, n_clusters_per_class=1)


def three_blobs(n_samples: int = 1500, *, random_state: Any = 170) -> Labelled:
    """X2: three round, well-separated groups."""
    return make_blobs(n_samples, random_state=random_state)


def million_blobs(n_samples: int = 1_000_000, *, random_state: Any = 170) -> Labelled:
    """X3: the three round groups, with a million rows."""
    return three_blobs(n_samples, random_state=random_state)


def rings(n_samples: int = 3000, *, noise: float = 0.2, random_state: Any = 0) -> Labelled:
    """X4: three circles of radius 2, 4 and 6, with Gaussian noise of standard deviation `noise`."""
    random = check_random_state(random_state)
    labels = np.arange(n_samples) * 3 // n_samples
    angles = random.uniform(0, 2 * np.pi, n_samples)
    circles = 2 * (labels[:, None] + 1) * np.column_stack([np.cos(angles), np.sin(angles)])
    return circles + random.normal(0, noise, circles.shape), labels


def overlapping_groups(n_samples: int = 10_000, *, random_state: Any = 4) -> Labelled:
    """X5: three long groups that overlap. They make up one class, so every label is 0."""
    return _gaussian_groups(n_samples, random_state, n_clusters_per_class=3, n_classes=1)


def _gaussian_groups(n_samples: int, random_state: Any, **groups: int) -> Labelled:
    return make_classification(
        n_samples, n_features=2, n_informative=2, n_redundant=0, random_state=random_state, **groups
    )
