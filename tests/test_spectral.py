import numpy as np
import pytest
import sklearn.cluster
from hierarchy_reference import renumbered
from numpy.testing import assert_allclose, assert_array_equal
from reference import awkward, sparse_counts
from scipy import linalg, sparse
from scipy.sparse.csgraph import laplacian
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

from klastra import SpectralClustering, datasets
from klastra.cluster import spectral_clustering
from klastra.cluster.spectral import graph

TOUCHING = make_blobs(900, 3, centers=4, cluster_std=2.2, random_state=1)[0]
FAR, FAR_TRUTH = make_blobs(300, centers=[[0, 0], [90, 0], [0, 400]], random_state=0)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [SpectralClustering(2), SpectralClustering(2, gamma="auto", n_landmarks=12)]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def assert_eigenvectors(model):
    affinities = model.affinity_matrix_
    affinities = affinities.toarray() if sparse.issparse(affinities) else np.array(affinities)
    np.fill_diagonal(affinities, 0)
    degrees, count = np.diag(affinities.sum(axis=1)), len(model.eigenvalues_)
    values, vectors = linalg.eigh(degrees - affinities, degrees, subset_by_index=(0, count - 1))
    assert_allclose(model.eigenvalues_, values, rtol=1e-6, atol=1e-11)
    assert_allclose(model.embedding_.T @ degrees @ model.embedding_, np.eye(count), atol=1e-9)
    assert linalg.subspace_angles(model.embedding_, vectors).max() < 1e-3


@pytest.mark.parametrize("rows", [40, 700, 1500])
@pytest.mark.parametrize("columns", [2, 5, 40])
@pytest.mark.parametrize("gamma", [0.001, 0.3, "auto", None])
def test_the_embedding_is_that_of_a_dense_solver(rows, columns, gamma):
    X = awkward("blobs", 1, rows, columns) / np.sqrt(columns)
    parameters = {"gamma": gamma} if gamma else {"affinity": "nearest_neighbors"}
    assert_eigenvectors(SpectralClustering(9, **parameters).fit(X))


def test_pieces_that_are_not_kept_give_the_same(monkeypatch):
    kept = SpectralClustering(4, random_state=0).fit(TOUCHING)
    monkeypatch.setattr(graph, "_KEPT_BYTES", 10**6)
    assert_array_equal(
        SpectralClustering(4, random_state=0).fit(TOUCHING).embedding_, kept.embedding_
    )


def assert_as_scikit_learn(X, **parameters):
    model = SpectralClustering(4, random_state=0, **parameters).fit(X)
    expected = sklearn.cluster.SpectralClustering(4, random_state=0, **parameters).fit(X)
    assert abs(model.affinity_matrix_ - expected.affinity_matrix_).max() < 1e-9
    assert renumbered(model.labels_) == renumbered(expected.labels_)
    return model, expected


@pytest.mark.parametrize("rounding", ["kmeans", "discretize", "cluster_qr"])
@pytest.mark.parametrize("affinity", ["rbf", "nearest_neighbors", "laplacian"])
def test_the_partition_is_scikit_learns(rounding, affinity):
    model, expected = assert_as_scikit_learn(
        TOUCHING, assign_labels=rounding, affinity=affinity, gamma=0.2
    )
    if rounding == "kmeans":
        assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(model.predict(TOUCHING), model.labels_)


@pytest.mark.parametrize(
    "parameters",
    [
        {"affinity": "poly", "degree": 2, "coef0": 9, "gamma": 0.01},
        {"affinity": "cosine", "n_components": 3},
        {"affinity": "chi2"},
        {
            "affinity": lambda one, other, unit: unit / (1 + abs(one - other).sum() ** 3),
            "kernel_params": {"unit": 2},
        },
        {"n_components": 6, "gamma": 0.1},
    ],
)
def test_other_affinities(parameters):
    assert_as_scikit_learn(TOUCHING[:300] - TOUCHING.min() + 1, **parameters)


def test_given_graphs_and_sparse_rows():
    distances = cdist(TOUCHING, TOUCHING)
    affinities = np.exp(-distances)
    model = assert_as_scikit_learn(affinities, affinity="precomputed")[0]
    assert_array_equal(spectral_clustering(affinities, n_clusters=4, random_state=0), model.labels_)
    assert not hasattr(model, "predict")
    assert_as_scikit_learn(sparse.csr_matrix(affinities * (distances < 6)), affinity="precomputed")
    assert_as_scikit_learn(distances, affinity="precomputed_nearest_neighbors")
    for has_diagonal in (True, False):
        nearest = kneighbors_graph(TOUCHING, 15, mode="distance", include_self=has_diagonal)
        assert_as_scikit_learn(nearest, affinity="precomputed_nearest_neighbors")
    assert_eigenvectors(SpectralClustering(6, gamma=0.3).fit(sparse_counts(0, 500)))


@pytest.mark.parametrize("rounding", ["kmeans", "discretize", "cluster_qr"])
def test_broken_graphs(rounding):
    model = SpectralClustering(
        3, affinity="nearest_neighbors", n_neighbors=5, assign_labels=rounding
    )
    assert renumbered(model.fit_predict(FAR)) == renumbered(FAR_TRUTH)
    with pytest.warns(UserWarning, match="3 components"):
        assert renumbered(model.set_params(n_clusters=2).fit_predict(FAR)) == renumbered(
            FAR_TRUTH == 2
        )
    model.set_params(n_clusters=3, affinity="rbf").fit(np.vstack([FAR, [[1e6, 0]]]))
    assert np.isfinite(model.embedding_).all()
    assert renumbered(model.labels_) == renumbered([*FAR_TRUTH, 1])


def test_small_components_join_large_ones():
    X = np.vstack([FAR, [[-900, 0], [-901, 0]]])
    with pytest.warns(UserWarning, match="4 components"):
        assert renumbered(SpectralClustering(3).fit_predict(X)) == renumbered([*FAR_TRUTH, 0, 0])
    with pytest.warns(UserWarning, match="300 components"):
        assert renumbered(SpectralClustering(3).fit_predict(FAR * 1e6)) == renumbered(FAR_TRUTH)


def test_a_faint_row_follows_its_neighbours():
    X, truth = datasets.rings()
    labels = SpectralClustering(3, gamma=10).fit_predict(np.vstack([X, [[8.1, 0]]]))
    assert renumbered(labels) == renumbered([*truth, 2])


def test_a_chosen_gamma_follows_the_unit():
    X, truth = datasets.rings()
    one, other = (SpectralClustering(3, gamma="auto").fit(rows) for rows in (X, X * 1e4 + 1e9))
    assert_allclose(one.gamma_, other.gamma_ * 1e8)
    assert renumbered(one.labels_) == renumbered(other.labels_) == renumbered(truth)


@pytest.mark.parametrize(
    "parameters",
    [{"gamma": 10}, {"gamma": "auto"}, {"affinity": "nearest_neighbors", "n_neighbors": 6}],
)
def test_landmarks_find_the_rings(parameters):
    X, truth = datasets.rings(60_000)
    model = SpectralClustering(3, n_landmarks=600, random_state=0, **parameters).fit(X)
    assert adjusted_rand_score(truth, model.labels_) > 0.999
    assert_array_equal(model.predict(X), model.labels_)
    assert model.embedding_.shape == (60_000, 3)


def test_what_cannot_be_done_is_refused():
    with pytest.raises(ValueError, match="no negatives"):
        SpectralClustering(2, affinity="additive_chi2").fit(abs(FAR))
    with pytest.raises(ValueError, match="fewer than n_neighbors=10"):
        SpectralClustering(2, affinity="nearest_neighbors").fit(FAR[:9])
    model = SpectralClustering(2).fit(FAR[FAR_TRUTH == 0])
    model._kept.matrix = np.broadcast_to(0.0, (10**7, 2))
    with pytest.raises(MemoryError, match=r"800,000\.0 GB"):
        _ = model.affinity_matrix_


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("scale", "parameters"),
    [(1, {"affinity": "cosine"}), (1, {"gamma": 1e-4}), (0.01, {}), (0.3, {})],
)
def test_graphs_that_are_nearly_of_low_rank(scale, parameters):
    X = np.random.default_rng(0).random((1000, 2)) * scale
    model = SpectralClustering(8, **parameters).fit(X)
    expected = np.linalg.eigvalsh(laplacian(model.affinity_matrix_, normed=True))[:8]
    assert_allclose(model.eigenvalues_, expected, atol=1e-6)


def test_the_embedding_is_the_same_on_any_number_of_threads():
    X = awkward("blobs", 0, 9000, 3)
    one, other = (
        SpectralClustering(9, affinity="nearest_neighbors", n_jobs=threads).fit(X).embedding_
        for threads in (1, 3)
    )
    assert_array_equal(one, other)
