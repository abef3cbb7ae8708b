"""The measurements behind AutoCluster, against their definitions."""

from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import kstest
from sklearn.datasets import make_blobs
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import adjusted_rand_score

from klastra import KMeans
from klastra.analysis.distinct import distinct_rows
from klastra.compute.ordering import sort_rows
from klastra.selection.contacts import Contacts
from klastra.selection.dips import Bodies, Profiles
from klastra.selection.evidence import Evidence
from klastra.selection.labels import in_order
from klastra.selection.ranking import Judged, compare_partitions
from klastra.selection.survey import SCALES, Survey
from klastra.selection.ties import without_ties
from klastra.selection.verdicts import judge_labels
from klastra.selection.views import find_views


@pytest.fixture(scope="module")
def survey():
    return Survey.of(make_blobs(200, 3, centers=3, cluster_std=3, random_state=0)[0] / 10)


def partition(survey, count):
    return in_order(KMeans(count, random_state=0).fit_predict(survey.rows))


def test_links_and_passes(survey):
    labels = partition(survey, 4)
    contacts, distances = (
        Contacts.of(survey, labels, np.bincount(labels)),
        cdist(*[survey.rows] * 2),
    )
    ranks, ordered = distances.argsort(axis=1).argsort(axis=1), np.sort(distances, axis=1)
    for one, other in combinations(range(4), 2):
        block = np.ix_(labels == one, labels == other)
        for at, scale in enumerate(SCALES[:3]):
            links = (ranks[block] <= scale).sum() + (ranks.T[block] <= scale).sum()
            assert contacts.links[one, other, at] == links
            reach = np.maximum(distances, np.maximum.outer(*[ordered[:, scale]] * 2))[block].min()
            if links:
                assert contacts.passes[one, other, at] == pytest.approx(np.log(reach))


def test_noise_and_tiny_pieces_join_the_nearest_cluster():
    rows = np.concatenate([np.arange(20), 100 + np.arange(20), [30, 31, 90]])[:, None] / 50.0
    survey = Survey.of(rows)
    pieces = np.repeat([0, 1, 2, -1], [20, 20, 2, 1])[survey.order]
    expected = np.repeat([0, 1, 0, 1], [20, 20, 2, 1])[survey.order]
    assert adjusted_rand_score(expected, survey.completed(pieces)) == 1


def test_a_line_that_only_fits_its_own_rows_shows_no_gap():
    rows, labels = np.random.default_rng(0).normal(size=(60, 50)), np.arange(60) % 2
    assert LinearDiscriminantAnalysis().fit(rows, labels).score(rows, labels) > 0.9
    bodies = Bodies.of(rows, labels, np.bincount(labels))
    assert Profiles.of(bodies, np.array([[0, 1]])).mistakes()[0] > 0.3
    for label in range(2):
        np.testing.assert_allclose(bodies.scatters[label], 29 * np.cov(rows[labels == label].T))


def test_hidden_and_split_pairs_are_counted_as_defined(survey):
    random, judged = np.random.default_rng(0), []
    for labels in (partition(survey, count) for count in (2, 3, 6)):
        evidence = Evidence.of(survey, labels)
        judged.append(Judged(labels, evidence, random.random(len(evidence.pairs))))
    measures = compare_partitions(judged)
    apart = [one.apart()[np.ix_(one.labels, one.labels)] for one in judged]
    for at, labels in enumerate(one.labels for one in judged):
        is_together = labels[:, None] == labels
        blocks = [np.ix_(labels == one, labels == one) for one in range(labels.max() + 1)]
        hidden = sum(max(chances[block].sum() for chances in apart) for block in blocks)
        split = (1 - apart[at])[~is_together].sum()
        for name, pairs in (("hidden pairs", hidden), ("split pairs", split)):
            assert np.exp(measures[name][at]) - 0.01 == pytest.approx(pairs / is_together.sum())
        agreements = [adjusted_rand_score(labels, other.labels) for other in judged]
        assert measures["support"][at] == pytest.approx(np.mean(agreements))


def test_rounding_is_undone_past_an_odd_value_but_not_across_a_gap():
    random = np.random.default_rng(0)
    values = np.append(random.choice([1.0, 2, 3, 4, 20, 21], 3000), 2.1)[:, None]
    spread, sources = without_ties(values, random)
    assert np.abs(spread - values[sources]).max() <= 0.75
    assert kstest(spread[spread < 4.5], "uniform", (0.5, 4)).statistic < 0.05


def test_the_second_view_keeps_the_columns_that_depend_on_others_or_dip():
    random = np.random.default_rng(0)
    angles, noise = random.uniform(0, 2 * np.pi, 500), random.normal(size=(500, 5))
    telling = [np.cos(angles), np.sin(angles), noise[:, 0] / 6 + (np.arange(500) % 2)]
    _, second = find_views(np.column_stack([noise[:, 1:], *telling]))
    assert second.columns.tolist() == [4, 5, 6]


def test_labels_made_elsewhere_are_clear_only_if_they_are_the_groups():
    X, truth = make_blobs(300, centers=[[0, 0], [9, 0], [3, 9]], random_state=0)
    assert judge_labels(X, truth, 0) == "clear"
    assert judge_labels(X, (X[:, 1] > 0).astype(int), 0) == "weak"
    assert judge_labels(X[truth == 0], (X[truth == 0, 0] > 0).astype(int), 0) == "none"


@pytest.mark.parametrize("columns", [1, 2, 7])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rows_are_sorted_as_in_a_dictionary(columns, dtype):
    random = np.random.default_rng(0)
    rows = random.choice([-1e30, -2.5, -1e-30, -0.0, 0.0, 2.0, 256.0], (400, columns)).astype(dtype)
    rows[::7, 0], rows[300:] = random.normal(size=58), rows[:100]
    order, starts = sort_rows(np.asfortranarray(rows))
    np.testing.assert_array_equal(order, np.lexsort(rows.T[::-1]))
    np.testing.assert_array_equal(rows[order[starts]], np.unique(rows + 0.0, axis=0))
    np.testing.assert_array_equal(distinct_rows(rows), np.sort(order[starts]))
