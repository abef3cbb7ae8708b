import numpy as np
import pytest
import sklearn.cluster
from hierarchy_reference import renumbered
from numpy.testing import assert_allclose, assert_array_equal
from reference import KINDS, awkward, sparse_counts
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

from klastra import AgglomerativeClustering, linkage
from klastra.cluster.hierarchy import chain, line_cache, linkages, rounds

METHODS = ["ward", "average", "complete"]
every_method = pytest.mark.parametrize("method", METHODS)


@pytest.fixture(params=["roomy", "cramped"])
def cache(request, monkeypatch):
    """Cramped, the chain does all merges, and keeps dropping lines and working them out again."""
    if request.param == "cramped":
        monkeypatch.setattr("klastra.neighbors.whole._MOST_ROWS", 0)
        monkeypatch.setattr(line_cache, "_MOST_VALUES", 0)
        monkeypatch.setattr(line_cache, "_LEAST_LINES", 20)
        monkeypatch.setattr(line_cache, "_BATCH", 5)
        monkeypatch.setattr(chain, "_CHAINS", 5)
        monkeypatch.setattr(chain, "_FEW_COLUMNS", 100)
        monkeypatch.setattr(linkages, "merge_in_rounds", lambda *_: None)


@parametrize_with_checks([AgglomerativeClustering(linkage=method) for method in METHODS])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def assert_same_tree(found, expected, rtol=1e-9):
    assert_allclose(found[:, 2], expected[:, 2], rtol=rtol, atol=0)
    assert_array_equal(found[:, [0, 1, 3]], expected[:, [0, 1, 3]])


@every_method
@pytest.mark.parametrize("kind", ["blobs", "outliers", "scales"])
@pytest.mark.parametrize(
    ("rows", "columns"), [(2, 1), (37, 3), (255, 40), (700, 1), (3001, 2), (2500, 9), (900, 70)]
)
def test_the_tree_is_scipys(method, kind, rows, columns, cache):
    X = awkward(kind, 0, rows, columns)
    assert_same_tree(linkage(X, method), hierarchy.linkage(X, method))


@every_method
def test_far_from_the_origin_and_in_float32(method):
    for X in (awkward("offset", 0, 3000, 3), awkward("offset", 0, 900, 20, np.float32)):
        assert_allclose(linkage(X, method)[:, 2], hierarchy.linkage(X, method)[:, 2], rtol=1e-9)


def assert_closest_pairs(merges, X, method):
    """Replay the merges on the full matrix of cluster distances."""
    distances, sizes = cdist(X, X) ** (2 if method == "ward" else 1), np.ones(len(X))
    np.fill_diagonal(distances, np.inf)
    places = list(range(len(X)))
    for one, other, height, _ in merges:
        a, b = places[int(one)], places[int(other)]
        value = height**2 if method == "ward" else height
        assert_allclose([distances[a, b], distances.min()], value, rtol=1e-9, atol=1e-20)
        if method == "complete":
            line = np.maximum(distances[a], distances[b])
        else:
            extra = sizes * (method == "ward")
            line = (sizes[a] + extra) * distances[a] + (sizes[b] + extra) * distances[b]
            line = (line - extra * value) / (sizes[a] + sizes[b] + extra)
        distances[a] = distances[:, a] = line
        distances[b] = distances[:, b] = np.inf
        sizes[a] += sizes[b]
        places.append(a)


@every_method
@pytest.mark.parametrize("kind", ["ties", "duplicates", "lattice"])
@pytest.mark.parametrize("columns", [2, 12])
def test_on_ties_each_merge_joins_a_closest_pair(method, kind, columns, cache, monkeypatch):
    monkeypatch.setattr(rounds, "_ROUND_COST", -1e9)
    monkeypatch.setattr(rounds, "_FEWEST", 20)
    lattice = np.pad(np.indices((20, 20)).reshape(2, -1).T / 10, [(0, 0), (0, columns - 2)])
    X = awkward(kind, 0, 400, columns) if kind in KINDS else lattice
    assert_closest_pairs(linkage(X, method), X, method)
    assert_closest_pairs(linkage(X[:200], method), X[:200], method)


@pytest.mark.parametrize("method", ["average", "complete", "single"])
@pytest.mark.parametrize(
    "metric",
    ["cityblock", "chebyshev", "cosine", "sqeuclidean", "minkowski", "correlation", "braycurtis"],
)
@pytest.mark.parametrize("rows", [90, 2000])
def test_other_metrics(method, metric, rows, cache):
    X = awkward("blobs", 1, rows, 5)
    found, expected = linkage(X, method, metric), hierarchy.linkage(X, method, metric)
    assert_allclose(found[:, 2], expected[:, 2], rtol=1e-9, atol=1e-14)
    assert_array_equal(found[:, 3], expected[:, 3])


@pytest.mark.parametrize("method", ["average", "complete"])
def test_haversine_and_zero_rows_under_cosine(method):
    X = awkward("blobs", 1, 600, 2) / 7
    X = abs(X)
    X[5] = 0
    for metric in ("haversine", "cosine"):
        condensed = squareform(pairwise_distances(X, metric=metric), checks=False)
        expected = hierarchy.linkage(condensed, method)[:, 2]
        assert_allclose(linkage(X, method, metric)[:, 2], expected, rtol=1e-9, atol=1e-14)


@every_method
def test_sparse_rows_and_condensed_distances(method, cache):
    X = sparse_counts(0, 700)
    expected = hierarchy.linkage(X.toarray(), method)
    assert_same_tree(linkage(X, method), expected)
    assert_same_tree(linkage(pdist(X.toarray()), method), expected)


@every_method
@pytest.mark.parametrize("rows", [60, 2000])
def test_weights_are_repeated_rows(method, rows, cache):
    X, weights = awkward("blobs", 0, rows, 3), np.random.default_rng(0).integers(0, 4, rows)
    model = AgglomerativeClustering(9, linkage=method).fit(X, sample_weight=weights)
    expected = hierarchy.linkage(X.repeat(weights, axis=0), method)
    heights = model.linkage_matrix_[:, 2]
    assert_allclose(heights[heights > 0], expected[expected[:, 2] > 1e-7, 2], rtol=1e-9)
    labels = hierarchy.fcluster(expected, 9, "maxclust")
    assert renumbered(model.labels_.repeat(weights)) == renumbered(labels)
    assert_array_equal(model.predict(X), model.labels_)


def assert_as_scikit_learn(X, **parameters):
    model = AgglomerativeClustering(compute_distances=True, **parameters).fit(X)
    expected = sklearn.cluster.AgglomerativeClustering(compute_distances=True, **parameters).fit(X)
    assert_allclose(model.distances_, expected.distances_, rtol=1e-9)
    for name in ("children_", "labels_", "n_clusters_", "n_connected_components_"):
        assert_array_equal(getattr(model, name), getattr(expected, name))
    return model


@every_method
def test_labels_are_scikit_learns(method):
    X = awkward("blobs", 2, 1500, 4)
    model = assert_as_scikit_learn(X, n_clusters=12, linkage=method)
    cut = assert_as_scikit_learn(X, n_clusters=None, distance_threshold=4, linkage=method)
    assert_array_equal(model.cut(cut.n_clusters_), cut.labels_)
    if method != "ward":
        assert_as_scikit_learn(
            cdist(X, X).astype(np.float32)[:99, :99], linkage=method, metric="precomputed"
        )


@pytest.mark.filterwarnings("ignore:the number of connected components")
@every_method
@pytest.mark.parametrize("graph", ["image", "neighbours", "broken", "function"])
def test_connectivity(method, graph):
    X = awkward("blobs", 0, 600, 3)
    connectivity = {
        "image": grid_to_graph(20, 30),
        "neighbours": kneighbors_graph(X, 90).toarray(),
        "broken": kneighbors_graph(X, 2),
        "function": lambda rows: kneighbors_graph(rows, 8),
    }[graph]
    assert_as_scikit_learn(X, n_clusters=7, linkage=method, connectivity=connectivity)


@every_method
def test_a_chain_of_ever_wider_gaps(method):
    X = (1.004 ** np.arange(5000.0))[:, None]
    assert_allclose(linkage(X, method)[:, 2], hierarchy.linkage(X, method)[:, 2], rtol=1e-9)


def test_what_cannot_be_done_is_refused():
    with pytest.raises(ValueError, match="Ward can only"):
        AgglomerativeClustering(metric="cosine").fit(np.eye(3))
    with pytest.raises(ValueError, match="sparse matrix lacks"):
        linkage(sparse.eye_array(3), "average", "precomputed")
    with pytest.raises(ValueError, match="NaN or infinite"):
        linkage([1, np.inf, 2], "complete")
    with pytest.raises(MemoryError, match=r"would take 16,000\.0 GB"):
        linkage(np.broadcast_to(1.0, 10**12))


@every_method
def test_rows_at_exactly_the_threshold_stay_apart(method):
    X = (np.arange(200) // 2 * 4.0 + np.arange(200) % 2)[:, None]
    assert (
        AgglomerativeClustering(None, distance_threshold=1, linkage=method).fit(X).n_clusters_
        == 200
    )


@every_method
def test_tiny_gaps_beside_a_far_group_keep_their_digits(method):
    X = awkward("blobs", 0, 50, 2)
    X = np.vstack([X[:20] * 1e-9, X + 1e3])
    assert_same_tree(linkage(X, method), hierarchy.linkage(X, method))


def test_uneven_weights_are_still_merged_in_rounds(monkeypatch):
    X, weights = awkward("blobs", 0, 6000, 2), np.random.default_rng(0).random(6000) ** 3
    left, finish = [], linkages.merge_by_chain
    monkeypatch.setattr(
        linkages,
        "merge_by_chain",
        lambda *given: (left.append(np.count_nonzero(given[0].counts)), finish(*given)),
    )
    found = linkage(X, "ward", sample_weight=weights)
    monkeypatch.setattr(linkages, "merge_in_rounds", lambda *_: None)
    assert_same_tree(found, linkage(X, "ward", sample_weight=weights))
    assert left[0] < 2000


def test_a_flat_image_is_merged_evenly():
    model = AgglomerativeClustering(connectivity=grid_to_graph(64, 64)).fit(np.zeros((4096, 1)))
    assert model.linkage_matrix_[:, 3].sum() < 4096 * 20
