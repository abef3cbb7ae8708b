import numpy as np
import pytest
from hierarchy_reference import mutual_reachability, tree_weights
from numpy.testing import assert_allclose, assert_array_equal
from reference import KINDS, SEARCHES, awkward, gap_near, searchable, sparse_counts
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances

from klastra.compute.inputs import check_rows
from klastra.neighbors import (
    k_distances,
    matrix_index,
    minimum_spanning_tree,
    nearest_neighbors,
    radius_neighbors,
)
from klastra.neighbors.choice import build_index
from klastra.neighbors.spanning import edges_between, find_spanning_tree

every_search = pytest.mark.parametrize("search", SEARCHES)
every_kind = pytest.mark.parametrize("kind", KINDS)


@every_search
def test_each_search_is_reached(search):
    X, metric, _ = searchable(search, "blobs", 0)
    index = build_index(check_rows(X), metric, {})
    way = search.partition("-")[0]
    assert (
        type(index).__name__.lower() == {"staged": "tree", "screen": "tree"}.get(way, way) + "index"
    )
    if way in ("tree", "staged", "screen"):
        assert (index.screen is not None) == (way == "screen")
        assert (len(index.space.stages) > 1) == (way != "tree")
    if way == "screen":
        assert index.frame.axes is not None
        assert index.frame.has_remainder == (search == "screen-remainder")


def assert_nearest(found, distances, tolerance=1e-10):
    near, rows = found
    assert_allclose(near, np.sort(distances, axis=1)[:, : near.shape[1]], rtol=tolerance)
    assert_allclose(np.take_along_axis(distances, rows, axis=1), near, rtol=tolerance)
    assert (np.diff(np.sort(rows, axis=1), axis=1) > 0).all()


def assert_within(graph, distances, radius):
    rows, columns = np.nonzero(distances <= radius)
    assert_array_equal(graph.indices, columns)
    assert_array_equal(np.diff(graph.indptr), np.bincount(rows, minlength=len(distances)))
    assert_allclose(graph.data, distances[rows, columns], rtol=1e-10)


def assert_lightest(found, matrix, atol=0):
    edges, weights = found
    assert_allclose(weights, tree_weights(matrix), rtol=1e-10, atol=atol)
    assert_allclose(matrix[edges[:, 0], edges[:, 1]], weights, rtol=1e-10, atol=atol)
    assert (
        connected_components(sparse.coo_array((np.ones(len(edges)), edges.T), matrix.shape))[0] == 1
    )


@every_search
@every_kind
def test_searches_match_brute_force(search, kind):
    X, metric, distances = searchable(search, kind, 1)
    for k in (1, 6, 75):
        assert_nearest(nearest_neighbors(X, k, metric=metric), distances)
    assert_allclose(k_distances(X, 7, metric=metric), np.sort(np.sort(distances)[:, 6]), rtol=1e-10)
    radius = gap_near(distances, 0.03)
    assert_within(radius_neighbors(X, radius, metric=metric), distances, radius)
    for min_samples in (1, 4, 40, 90):
        found = minimum_spanning_tree(X, min_samples, metric=metric)
        assert_lightest(found, mutual_reachability(distances, min_samples))


@every_search
@pytest.mark.parametrize("count", [1, 9, 300])
def test_other_rows_as_queries(search, count):
    X, metric, distances = searchable(search, "outliers", 2, 1100)
    own, queries = (X[:800, :800], X[-count:, :800]) if search == "given" else (X[:800], X[-count:])
    distances = distances[-count:, :800]
    assert_nearest(nearest_neighbors(own, 3, queries, metric=metric), distances)
    radius = gap_near(distances, 0.05)
    assert_within(radius_neighbors(own, radius, queries, metric=metric), distances, radius)


@pytest.mark.parametrize("columns", [40, 130])
def test_queries_beyond_the_range_of_float32_are_still_exact(columns):
    X = awkward("blobs", 0, 900, columns)
    queries = X[:6] * np.array([1, 1e3, 1e9, 1e20, 1e45, 1e100])[:, None]
    assert_nearest(nearest_neighbors(X, 2, queries), cdist(queries, X))


def test_rows_without_leading_axes_are_not_turned():
    X = np.random.default_rng(0).random((500, 400))
    assert build_index(check_rows(X), "euclidean", {}).frame.axes is None
    assert_nearest(nearest_neighbors(X, 4), cdist(X, X))


def test_tight_groups_far_apart_are_not_screened():
    X = awkward("blobs", 0, 1500, 30)
    X[::2] += 1e7
    assert build_index(check_rows(X), "euclidean", {}).screen is None
    assert_nearest(nearest_neighbors(X, 4), cdist(X, X))


@pytest.mark.parametrize("columns", [2, 3, 9])
def test_many_rows_in_many_blocks(columns):
    X = np.exp(awkward("blobs", 3, 40_000, columns) / 2)
    distances, rows = nearest_neighbors(X, 5)
    expected = KDTree(X).query(X, 5)
    assert_allclose(distances, expected[0], rtol=1e-13)
    assert_array_equal(rows, expected[1])


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev"])
@pytest.mark.parametrize("kind", ["blobs", "ties", "duplicates"])
def test_lists_that_start_from_their_own_leaf(metric, kind):
    X = awkward(kind, 0, 1200, 2 if kind == "blobs" else 5)
    distances = cdist(X, X, metric)
    for k in (1, 9, 70):
        assert_nearest(nearest_neighbors(X, k, metric=metric), distances)
    assert_lightest(minimum_spanning_tree(X, 4, metric=metric), mutual_reachability(distances, 4))


@pytest.mark.parametrize("metric", ["hamming", "canberra"])
@pytest.mark.parametrize(("rows", "columns"), [(200, 10), (900, 3), (700, 10), (400, 61)])
def test_categories_and_counts_tie_as_in_scipy(metric, rows, columns):
    X = np.random.default_rng(0).integers(-1, 4, (rows, columns)).astype(float)
    distances = cdist(X, X, metric)
    assert_nearest(nearest_neighbors(X, 9, metric=metric), distances)
    assert_lightest(minimum_spanning_tree(X, 3, metric=metric), mutual_reachability(distances, 3))
    for radius in np.sort(distances[0])[[5, 50]]:
        assert_within(radius_neighbors(X, radius, metric=metric), distances, radius)


@pytest.mark.parametrize("columns", [2, 30])
def test_the_edges_between_groups_are_those_of_their_nearest_rows(columns):
    X = awkward("blobs", 0, 900, columns)
    groups, distances = cdist(X, X[:9]).argmin(axis=1), cdist(X, X)
    members = [groups == group for group in range(9)]
    gaps = np.array([[distances[one][:, other].min() for one in members] for other in members])
    edges = edges_between(build_index(check_rows(X), "euclidean", {}), groups)
    assert_lightest((edges, gaps[*edges.T]), gaps)


def test_rows_at_hundreds_of_scales():
    X = np.outer(1.5 ** -np.arange(700.0), np.linspace(1, 1.2, 9)).reshape(-1, 1) * 1e60
    assert_allclose(minimum_spanning_tree(X)[1], np.sort(np.diff(np.sort(X[:, 0]))), rtol=1e-13)


@pytest.mark.parametrize("rows", [1, 2, 3, 33, 65])
def test_few_rows(rows, few_rows):
    X = awkward("blobs", 0, rows, 2)
    assert_nearest(nearest_neighbors(X, rows), cdist(X, X))
    assert_lightest(minimum_spanning_tree(X, rows), mutual_reachability(cdist(X, X), rows))


METRICS = [
    *[(name, {}) for name in ("cosine", "correlation", "sqeuclidean", "seuclidean", "mahalanobis")],
    *[(name, {}) for name in ("braycurtis", "hamming", "jaccard", "nan_euclidean", "l1", "l2")],
    *[("minkowski", {"p": p}) for p in (1, 2, 3, np.inf)],
    ("minkowski", {"p": 2, "w": np.arange(1.0, 7)}),
    ("seuclidean", {"V": np.arange(1.0, 7)}),
    ("mahalanobis", {"VI": np.eye(6) + 0.5}),
    (lambda one, other, power: np.abs(one - other).sum() ** power, {"power": 0.5}),
]


@pytest.mark.filterwarnings("ignore:Data was converted")
@pytest.mark.parametrize(("metric", "options"), METRICS)
@pytest.mark.parametrize("whole_rows", [0, 4096])
def test_metrics_are_scikit_learns(metric, options, whole_rows, few_rows, monkeypatch):
    monkeypatch.setattr(matrix_index, "_WHOLE_ROWS", whole_rows)
    X = awkward("blobs", 4, 90, 6).clip(0) + np.eye(90, 6)[::-1]
    X[:, 0] += 0.5
    distances = pairwise_distances(X, metric=metric, **options)
    found = nearest_neighbors(X, 5, metric=metric, **options)[0]
    assert_allclose(found, np.sort(distances)[:, :5], atol=1e-7)
    found = minimum_spanning_tree(X, 3, metric=metric, **options)
    assert_lightest(found, mutual_reachability(distances, 3), atol=1e-7)


def test_haversine_across_the_date_line_and_the_poles():
    random = np.random.default_rng(0)
    X = np.column_stack([np.arcsin(random.uniform(-1, 1, 700)), random.uniform(-np.pi, np.pi, 700)])
    distances = pairwise_distances(X, metric="haversine")
    assert_nearest(nearest_neighbors(X, 8, metric="haversine"), distances)
    assert_lightest(minimum_spanning_tree(X, metric="haversine"), distances)
    for radius in (0.2, 3, 4):
        assert_within(radius_neighbors(X, radius, metric="haversine"), distances, radius)


@pytest.mark.parametrize("form", ["narrow", "wide", "sparse", "few"])
def test_under_cosine_a_zero_row_is_at_right_angles_to_all_others(form):
    X = awkward("blobs", 0, 230 if form == "few" else 900, 3 if form == "narrow" else 40)
    X = sparse_counts(0, 900).toarray() if form == "sparse" else X
    X[::100] = 0
    distances = pairwise_distances(X, metric="cosine")
    X = sparse.csr_array(X) if form == "sparse" else X
    assert_allclose(
        nearest_neighbors(X, 4, metric="cosine")[0], np.sort(distances)[:, :4], atol=1e-12
    )
    assert_lightest(minimum_spanning_tree(X, metric="cosine"), distances, atol=1e-12)
    found = nearest_neighbors(X[1:100], 1, X[:1], metric="cosine")[0]
    assert found.tolist() == [[1]]


def test_a_sparse_graph_keeps_its_zeros_and_counts_both_ways():
    graph = sparse.csr_array(([0.0, 2, 5, 1], ([0, 2, 1, 3], [1, 1, 2, 4])), shape=(5, 5))
    assert minimum_spanning_tree(graph, metric="precomputed")[1].tolist() == [0, 1, 2, np.inf]
    distances, rows = nearest_neighbors(graph, 2, metric="precomputed")
    assert distances[:, 1].tolist() == [0, 5, 2, 1, np.inf]
    assert rows[:, 1].tolist() == [1, 2, 1, 4, -1]


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[0, 1], [np.nan, 2]], {}, "NaN .* row 1, column 0"),
        ([[0, np.inf], [1, 2]], {"metric": "cosine"}, "infinity in row 0, column 1"),
        ([[0, np.inf], [1, 2]], {"metric": "canberra"}, "infinity"),
        ([[-1e307], [1e307]], {}, "overflow"),
        ([[0], [1e-200]], {}, "underflow"),
        ([[0], [1]], {"metric": "nearness"}, "'metric' parameter"),
        ([[0], [1]], {"metric": "haversine"}, "2 columns"),
        ([[0], [1]], {"metric": "precomputed"}, "square"),
        ([[0, 1], [2, 0]], {"metric": "precomputed"}, "symmetric"),
        ([[0, -1], [-1, 0]], {"metric": "precomputed"}, "Negative"),
        ([[0, np.nan], [1, 0]], {"metric": "precomputed"}, "NaN"),
        ([[0, 1], [0, 2]], {"metric": "seuclidean"}, "positive variance"),
        ([[0], [1]], {"min_samples": 3}, "more than the 2 rows"),
    ],
)
def test_bad_input_is_named(X, options, message, few_rows):
    with pytest.raises(ValueError, match=message):
        minimum_spanning_tree(X, **options)


@pytest.mark.parametrize("power", [0.5, 1.5, 3, 400])
def test_any_minkowski_power_is_searched_in_a_tree(power):
    X = awkward("blobs", 0, 900, 3) / 9
    assert type(build_index(check_rows(X), "minkowski", {"p": power})).__name__ == "TreeIndex"
    gaps = np.abs(X[:, None] - X).astype(np.longdouble)
    distances = ((gaps**power).sum(axis=2) ** (1 / power)).astype(np.float64)
    assert_nearest(nearest_neighbors(X, 7, metric="minkowski", p=power), distances)
    assert_within(radius_neighbors(X, 0.1, metric="minkowski", p=power), distances, 0.1)


def test_a_distance_that_was_returned_is_within_that_radius():
    X = awkward("blobs", 0, 40, 2)
    for row, distance in enumerate(nearest_neighbors(X, 5)[0][:, -1]):
        assert radius_neighbors(X, distance, X[row : row + 1]).nnz == 5


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_piles_of_equal_rows_are_measured_once(metric):
    random = np.random.default_rng(0)
    X = np.hstack([np.eye(count)[random.integers(count, size=20_000)] for count in (2, 3, 4)])
    X[::2] = 0
    index, works = build_index(check_rows(X), metric, {}), []
    search = index.search
    index.search = lambda *tasks, **options: works.append(search(*tasks, **options))
    weights = find_spanning_tree(index, 3).weights
    assert sum(works) < len(X) * X.size / 20
    distinct = np.unique(X, axis=0)
    expected = tree_weights(pairwise_distances(distinct, metric=metric))
    assert_allclose(weights[weights > 0][: len(expected)], expected)
