import numpy as np
import pytest
from reference import KINDS, awkward, squared_distances
from sklearn.datasets import load_iris, load_wine, make_blobs
from sklearn.preprocessing import scale

from klastra import elbow
from klastra.selection import find_elbow


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_the_curve_is_true_and_never_rises(seed, kind):
    X = awkward(kind, seed)
    result = elbow(X, [*range(1, 9), 16])
    assert np.all(np.diff(result.wcss) <= 0)
    for k, wcss, centres in zip(result.k_values, result.wcss, result.centers, strict=True):
        assert len(centres) == k
        assert wcss == pytest.approx(squared_distances(X, centres).min(axis=1).sum())


@pytest.mark.parametrize("last", [6, 10, 30])
@pytest.mark.parametrize(
    "centres",
    [
        [[0, 0], [12, 0], [0, 12], [12, 12], [30, 6]],
        [[0], [10], [20], [30], [40]],
        [[0, 0], [15, 0], [1e4, 0], [1e4, 15], [1e4, 500]],
        10 * np.eye(5, 30),
    ],
)
def test_five_blobs_give_five_however_far_the_range_goes(centres, last):
    X = make_blobs(500, centers=np.array(centres), random_state=last)[0]
    result = elbow(X, range(1, last + 1))
    assert (result.k, result.sharp) == (5, True)


def test_the_first_k_asked_for_can_be_the_elbow():
    result = elbow(make_blobs(200, centers=[[0, 0], [20, 0]], random_state=0)[0], range(2, 9))
    assert (result.k, result.k_values[0], len(result.centers[0])) == (2, 2, 2)


def test_repeated_rows_end_in_an_exact_fit():
    result = elbow(np.repeat([0.1, 5, 9], 10)[:, None])
    assert (result.k, result.wcss[2:].max()) == (3, 0)


@pytest.mark.parametrize("columns", [1, 2, 3, 10])
@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_one_cloud_has_no_elbow(draw, columns):
    result = elbow(getattr(np.random.default_rng(0), draw)(size=(2000, columns)))
    assert result.k is None
    assert "no elbow" in repr(result)


@pytest.mark.parametrize(
    "curve",
    [
        np.linspace(100, 10, 10),
        np.linspace(9, 0, 10),
        np.ones(10),
        np.zeros(10),
        1 / np.arange(1, 11),
    ],
)
def test_a_straight_or_flat_curve_has_no_elbow(curve):
    assert find_elbow(range(1, 11), curve) is None


@pytest.mark.parametrize(
    ("k_range", "cause"),
    [([], "k_range"), (range(5), "k_range"), (7, "k_range"), (range(1, 12), "n_samples=10")],
)
def test_a_bad_range_is_named(k_range, cause):
    with pytest.raises(ValueError, match=cause):
        elbow(np.eye(10), k_range)


@pytest.mark.parametrize("last", [10, 30])
def test_rounded_values_do_not_move_the_elbow(last):
    X = make_blobs(300, centers=[[0, 0], [30, 0], [0, 30]], cluster_std=0.4, random_state=0)[0]
    assert elbow(X.round(), range(1, last + 1)).k == 3


@pytest.mark.parametrize("load", [load_iris, load_wine])
@pytest.mark.parametrize("last", [10, 20, 30])
def test_a_gentle_elbow_stays_when_the_range_grows(load, last):
    assert elbow(scale(load().data), range(1, last + 1)).k == 3
