"""The guided tour of docs/tour.md: print its tables, and draw its pictures into a folder.

    python examples/tour.py [--out FOLDER] [--page docs/tour.md] [--quick]

Each stop is a method that yields named tables and Plotly figures. Turning the figures into PNG
files takes the `pictures` extra and a Chromium.
"""

import base64
import io
import re
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from math import ceil
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs
from plotly.subplots import make_subplots
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.preprocessing import scale

import klastra
from klastra import datasets, metrics, plot

Table = list[list[str]]
"""The first row holds the headings."""
Panel = tuple[str, Figure]
"""A map, with its title."""
Exhibits = Iterator[tuple[str, Table | Figure]]

WIDTH = 880
QUADRATIC_ROWS = 50_000  # beyond these, a fit whose time is quadratic takes minutes
SCORES = {  # by their keys in `metrics.evaluate`: the name, the format, and which end is best
    "silhouette": ("silhouette", ".3f", max),
    "calinski_harabasz": ("Calinski-Harabasz", ",.0f", max),
    "davies_bouldin": ("Davies-Bouldin", ".3f", min),
    "dunn": ("Dunn", ".3f", max),
    "wcss": ("sum of squares", ",.0f", min),
    "dbcv": ("DBCV", ".2f", max),
}


class Data(NamedTuple):
    X: np.ndarray
    truth: np.ndarray
    k: int
    drawn_rows: int

    def agreement(self, labels: np.ndarray) -> str:
        """`overlapping_groups` has one class, and so nothing to agree with."""
        return f"{ari(self.truth, labels):z.2f}" if self.truth.any() else "–"

    def maps(self, clusterings: dict[str, np.ndarray]) -> list[Panel]:
        """Drawn beside the true groups, so that each cluster takes the colour of its group."""
        groups = self.truth if self.truth.any() else next(iter(clusterings.values()))
        whole = plot.side_by_side(self.X, [groups, *clusterings.values()], max_rows=self.drawn_rows)
        return [
            (title, Figure(list(whole.select_traces({"xaxis": f"x{place}"}))))
            for place, title in enumerate(clusterings, start=2)
        ]

    def judged_maps(self, clusterings: dict[str, np.ndarray]) -> list[Panel]:
        return self.maps(
            {f"{key}, ARI {self.agreement(one)}": one for key, one in clusterings.items()}
        )


class Fit(NamedTuple):
    model: Any
    seconds: float


def algorithms(k: int, rows: int) -> dict[str, Any]:
    """Each is told k if it takes one. The other settings are the same for every set."""
    is_large = rows > QUADRATIC_ROWS
    linkages = ["ward", "single"] if is_large else ["ward", "average", "complete", "single"]
    return {
        "kmeans": klastra.KMeans(k, n_init=10, random_state=0),
        "minibatch": klastra.MiniBatchKMeans(k, n_init=10, random_state=0),
        "birch": klastra.Birch(n_clusters=k),
        "mixture": klastra.GaussianMixture(k, n_init=3, random_state=0),
        **{name: klastra.AgglomerativeClustering(k, linkage=name) for name in linkages},
        "genie": klastra.Genie(k),
        "spectral": klastra.SpectralClustering(
            k, gamma="auto", n_landmarks=1000 if is_large else None, random_state=0
        ),
        "dbscan": klastra.DBSCAN("auto", min_samples=min(max(rows // 300, 5), 30)),
        "hdbscan": klastra.HDBSCAN(max(rows // 50, 5), min_samples=10),
    }


class Tour:
    """The stops, in the order of the page. `quick` fits only once, and shrinks sets and maps."""

    def __init__(self, quick: bool = False) -> None:
        iris, fewer = load_iris(), {"n_samples": 200} if quick else {}
        data = partial(Data, drawn_rows=100 if quick else 3000)
        self.quick = quick
        self.sets = {
            "three_blobs": data(*datasets.three_blobs(), k=3),
            "long_groups": data(*datasets.long_groups(), k=2),
            "rings": data(*datasets.rings(), k=3),
            "overlapping_groups": data(*datasets.overlapping_groups(**fewer), k=3),
            "iris": data(scale(iris.data), iris.target, k=3),
            "million_blobs": data(*datasets.million_blobs(**fewer), k=3),
        }
        self.fits = cache(self._fit_all)

    def __iter__(self) -> Exhibits:
        yield "sets", self._maps({name: data.truth for name, data in self.sets.items()})
        yield from self.every_algorithm()
        yield from self.a_million_rows()
        yield from self.starts()
        yield from self.gamma_and_eps()
        yield from self.scaling()
        yield from self.number_of_clusters()
        yield from self.scores_as_judges()
        yield from self.a_target()
        yield from self.automatic()

    def every_algorithm(self) -> Exhibits:
        for name, data in self.sets.items():
            if name != "million_blobs":  # it would look like three_blobs
                yield name, montage(data.maps(self._labels(name)), across=4)
        known = [name for name, data in self.sets.items() if data.truth.any()]
        yield "agreement", self._each(known, lambda data, fit: data.agreement(fit.model.labels_))
        yield "times", self._each(list(self.sets), lambda _, fit: milliseconds(fit.seconds))

    def a_million_rows(self) -> Exhibits:
        X, fits = self.sets["million_blobs"].X, self.fits("million_blobs")
        full = fits["kmeans"].model
        table = [["algorithm", "ms", "rows placed otherwise", "sum of squares", "centres apart"]]
        for name, (model, seconds) in {
            "kmeans": fits["kmeans"],
            "kmeans, one start": self._timed(klastra.KMeans(3, random_state=0), X),
            "minibatch": fits["minibatch"],
            "birch": fits["birch"],
        }.items():
            labels = model.labels_
            moved = len(X) * (1 - metrics.matched_accuracy(full.labels_, labels))
            means = np.array([X[labels == cluster].mean(axis=0) for cluster in range(3)])
            pairs = metrics.match_clusters(full, getattr(model, "cluster_centers_", means))
            cells = f"{moved:,.0f}", f"{metrics.wcss(X, labels):,.0f}"
            table.append([name, milliseconds(seconds), *cells, f"{pairs.distances.max():.3f}"])
        yield "million", table

    def starts(self) -> Exhibits:
        X, truth, k, drawn_rows = self.sets["three_blobs"]

        def run(init: str, steps: int) -> list[klastra.KMeans]:
            settings = {"init": init, "n_init": 1, "max_iter": steps}
            return [klastra.KMeans(k, random_state=seed, **settings).fit(X) for seed in range(200)]

        def right(models: list[klastra.KMeans]) -> str:
            count = sum(metrics.matched_accuracy(truth, model.labels_) > 0.99 for model in models)
            return f"{count} of {len(models)}"

        table, maps = [["start", "right after one step", "right in the end", "mean steps"]], []
        for init in ("random", "k-means++"):
            stepped, ended = run(init, 1), run(init, 300)
            steps = np.mean([model.n_iter_ for model in ended])
            table.append([init, right(stepped), right(ended), f"{steps:.1f}"])
            for seed, model in enumerate(stepped[:4]):
                maps.append((f"{init}, seed {seed}", plot.scatter(X, model, max_rows=drawn_rows)))
        yield "starts", montage(maps, across=4)
        yield "starts", table

    def gamma_and_eps(self) -> Exhibits:
        by_gamma, by_eps, gammas = [], [], (0.1, 1, 10, 100)
        sweeps = {"rings": (0.2, 0.3, 0.5, 0.9), "long_groups": (0.1, 0.2, 0.3, 0.4)}
        for name, radii in sweeps.items():
            data = self.sets[name]
            spectral = partial(klastra.SpectralClustering, data.k, random_state=0)
            dbscan = partial(klastra.DBSCAN, min_samples=10)
            by_gamma += data.judged_maps(
                {f"gamma {gamma}": spectral(gamma=gamma).fit_predict(data.X) for gamma in gammas}
            )
            by_eps += data.judged_maps(
                {f"eps {eps}": dbscan(eps).fit_predict(data.X) for eps in radii}
            )
        yield "gamma", montage(by_gamma, across=4)
        yield "eps", montage(by_eps, across=4)
        yield "k_distance", untitled(plot.k_distance(self.fits("rings")["dbscan"].model))

    def scaling(self) -> Exhibits:
        data = self.sets["three_blobs"]
        kmeans = klastra.KMeans(data.k, n_init=10, random_state=0)
        stretched = data.X * [1, 1000]
        found = {
            "as generated": kmeans.fit_predict(data.X),
            "height × 1,000": kmeans.fit_predict(stretched),
            "then standardised": kmeans.fit_predict(scale(stretched)),
        }
        yield "scaling", montage(data.judged_maps(found), across=3)

    def number_of_clusters(self) -> Exhibits:
        yield "elbow", untitled(plot.elbow(klastra.elbow(self.sets["iris"].X, range(1, 11))))
        yield "dendrogram", untitled(plot.dendrogram(self.fits("iris")["ward"].model))
        for name in ("three_blobs", "iris"):
            data, kmeans = self.sets[name], partial(klastra.KMeans, n_init=100, random_state=0)
            found = {str(k): kmeans(k).fit_predict(data.X) for k in range(2, 6)}
            yield f"k_{name}", score_table(data, "k", found)

    def scores_as_judges(self) -> Exhibits:
        data = self.sets["long_groups"]
        models = {
            "kmeans": klastra.KMeans(2, n_init=50, tol=0, random_state=0),
            "spectral, gamma 10": klastra.SpectralClustering(2, gamma=10, random_state=0),
            "dbscan, eps 0.3": klastra.DBSCAN(0.3, min_samples=10),
            "average": klastra.AgglomerativeClustering(2, linkage="average"),
        }
        found = {name: model.fit_predict(data.X) for name, model in models.items()}
        yield "judged", montage(data.maps(found), across=4)
        yield "judged", score_table(data, "algorithm", found)

        table = [["set", *(name for name, *_ in SCORES.values()), "ARI itself"]]
        for name in ("three_blobs", "long_groups", "rings", "iris"):
            data, found = self.sets[name], self._labels(name)
            scored = {one: metrics.evaluate(data.X, labels) for one, labels in found.items()}
            picks = [
                first_best(best, {one: scores[key] for one, scores in scored.items()})
                for key, (*_, best) in SCORES.items()
            ]
            picks.append(first_best(max, {one: ari(data.truth, found[one]) for one in found}))
            table.append([name, *(f"{one} {data.agreement(found[one])}" for one in picks)])
        yield "picks", table

    def a_target(self) -> Exhibits:
        iris = self.sets["iris"]
        X, sepal_width = np.delete(iris.X, 1, axis=1), iris.X[:, 1]
        models = algorithms(iris.k, len(X))
        found = {name: models[name].fit_predict(X) for name in ("kmeans", "mixture")}
        table = [["groups", "R² of one model", "R² of one for each group"]]
        for name, labels in (found | {"the species": iris.truth}).items():
            errors = metrics.regression_gain(X, sepal_width, labels)
            table.append([name, f"{errors.overall.r2:.2f}", f"{errors.per_cluster.r2:.2f}"])
        yield "target", table

    def automatic(self) -> Exhibits:
        table, labels = [["set", "winner", "clusters", "verdict", "ARI", "seconds"]], {}
        for name, data in self.sets.items():
            model, seconds = self._timed(klastra.AutoCluster(), data.X)
            labels[name] = model.labels_
            found = model.candidates_[0].algorithm, str(model.n_clusters_), model.structure_
            table.append([name, *found, data.agreement(model.labels_), f"{seconds:.2f}"])
        yield "automatic", self._maps(labels)
        yield "automatic", table

    def _fit_all(self, name: str) -> dict[str, Fit]:
        X, _, k, _ = self.sets[name]
        return {one: self._timed(model, X) for one, model in algorithms(k, len(X)).items()}

    def _labels(self, name: str) -> dict[str, np.ndarray]:
        return {algorithm: fit.model.labels_ for algorithm, fit in self.fits(name).items()}

    def _timed(self, model: Any, X: np.ndarray) -> Fit:
        """The median of up to nine fits within half a second, after one that may compile."""
        times = []
        if not self.quick:
            model.fit(X)
        while len(times) < (1 if self.quick else 9) and sum(times) < 0.5:
            start = time.perf_counter()
            model.fit(X)
            times.append(time.perf_counter() - start)
        return Fit(model, statistics.median(times))

    def _each(self, names: list[str], cell: Callable[[Data, Fit], str]) -> Table:
        """A row for each algorithm, and a column for each of these sets."""
        columns = [
            {one: cell(self.sets[name], fit) for one, fit in self.fits(name).items()}
            for name in names
        ]
        rows = [[one, *(column.get(one, "–") for column in columns)] for one in columns[0]]
        return [["algorithm", *names], *rows]

    def _maps(self, labels: dict[str, np.ndarray]) -> Figure:
        maps = []
        for name, data in self.sets.items():
            maps += data.maps({"{}, {:,} × {}".format(name, *data.X.shape): labels[name]})
        return montage(maps, across=3)


def milliseconds(seconds: float) -> str:
    """To two digits."""
    return f"{float(f'{seconds * 1000:.2g}'):,g}"


def first_best(best: Callable[..., str], values: dict[str, float]) -> str:
    """The same clusters under other numbers can score differently in the last bits."""
    return best(values, key=lambda name: float(f"{values[name]:.9g}"))


def score_table(data: Data, heading: str, clusterings: dict[str, np.ndarray]) -> Table:
    """The best value of each score is bold."""
    scored = {name: metrics.evaluate(data.X, labels) for name, labels in clusterings.items()}
    table = [[heading, *(name for name, *_ in SCORES.values()), "ARI", "matched accuracy"]]
    for name, labels in clusterings.items():
        row = [name]
        for key, (_, style, best) in SCORES.items():
            is_best = scored[name][key] == best(scores[key] for scores in scored.values())
            row.append("{0}{1:{2}}{0}".format("**" * is_best, scored[name][key], style))
        matched = metrics.matched_accuracy(data.truth, labels)
        table.append([*row, data.agreement(labels), f"{matched:.1%}"])
    return table


def montage(panels: list[Panel], across: int) -> Figure:
    """The maps in a grid of bare squares, each with one scale on both axes."""
    down = ceil(len(panels) / across)
    gaps = {"horizontal_spacing": 0.012, "vertical_spacing": 0.13 / down}
    grid = make_subplots(down, across, subplot_titles=[title for title, _ in panels], **gaps)
    for place, (_, panel) in enumerate(panels):
        is_few = sum(len(trace.x) for trace in panel.data) < 500
        panel.update_traces(marker_size=5 if is_few else 3, marker_opacity=1)
        rings = {"mode": "markers", "marker_size": 11, "marker_line_color": "black"}
        panel.update_traces(rings, selector={"name": "centres"})
        grid.add_traces(panel.data, rows=place // across + 1, cols=place % across + 1)
    bare = {"showticklabels": False, "showgrid": False, "zeroline": False}
    frame = bare | {"showline": True, "mirror": True, "linecolor": "lightgrey"}
    grid.update_xaxes(frame).update_yaxes(frame).update_annotations(font_size=14)
    grid.for_each_yaxis(lambda axis: axis.update(scaleanchor=axis.anchor))
    margin = {"l": 4, "r": 4, "t": 26, "b": 4}
    height = down * (WIDTH // across + 14)
    return grid.update_layout(template="none", showlegend=False, margin=margin, height=height)


def untitled(figure: Figure) -> Figure:
    """With a darker grid too, which outlasts the cut to few colours."""
    figure.update_xaxes(gridcolor="lightgrey").update_yaxes(gridcolor="lightgrey")
    return figure.update_layout(title=None, margin_t=30, height=320, showlegend=False)


def markdown(table: Table) -> str:
    headings, *rows = (f"| {' | '.join(row)} |\n" for row in table)
    return "".join([headings, "|---" * len(table[0]) + "|\n", *rows])


def with_tables(page: str, tables: dict[str, Table]) -> str:
    """Replace the table that follows each `<!-- table: NAME -->`."""
    pattern = r"(<!-- table: (\w+) -->\n\n)(?:\|.*\n)+"
    return re.sub(pattern, lambda found: found[1] + markdown(tables[found[2]]), page)


def write_pictures(figures: dict[str, Figure], folder: Path) -> None:
    from PIL import Image
    from playwright.sync_api import sync_playwright

    folder.mkdir(parents=True, exist_ok=True)
    chromium = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    draw = f"figure => Plotly.toImage(JSON.parse(figure), {{width: {WIDTH}, height: null}})"
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        page.add_script_tag(content=get_plotlyjs())
        for name, figure in figures.items():
            _, _, encoded = page.evaluate(draw, figure.to_json()).partition(",")
            picture = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB")
            few_colours = picture.quantize(64, Image.Quantize.FASTOCTREE)
            few_colours.save(folder / f"{name}.png", optimize=True)


def main(
    out: Annotated[Path | None, typer.Option(help="Folder for the pictures.")] = None,
    page: Annotated[Path | None, typer.Option(help="Replace the tables in this page.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Fewer rows, and rough times.")] = False,
) -> None:
    """Print the tour's tables. With --out, draw its pictures too."""
    tables, figures = {}, {}
    for name, exhibit in Tour(quick):
        if isinstance(exhibit, Figure):
            figures[name] = exhibit
        else:
            tables[name] = exhibit
            print(name, markdown(exhibit), sep="\n", flush=True)
    if page:
        page.write_text(with_tables(page.read_text("utf-8"), tables), "utf-8")
    if out:
        write_pictures(figures, out)


if __name__ == "__main__":
    typer.run(main)
