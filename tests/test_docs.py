"""The manual is true: its code runs, its links lead somewhere, and its made pages are current."""

import re
import runpy
import shlex
import shutil
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import polars as pl
import pytest
from markdown_it import MarkdownIt
from sklearn.base import ClusterMixin, DensityMixin
from sklearn.metrics import adjusted_rand_score
from typer.main import get_command
from typer.testing import CliRunner

import klastra
from klastra.cli.commands import app

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): MarkdownIt().enable("table").parse(path.read_text("utf-8"))
    for pattern in ("README.md", "CHANGELOG.md", "docs/*.md", "examples/*.md")
    for path in sorted(ROOT.glob(pattern))
}


def code_of(page, *languages):
    fences = [token for token in PAGES[page] if token.type == "fence"]
    return "\n".join(token.content for token in fences if token.info in languages)


@pytest.fixture
def in_a_clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def true_groups(monkeypatch):
    """By their number of rows, those of the penguins and of each set that a page generates."""
    species = pl.read_csv(ROOT / "examples" / "penguins.csv")["species"].to_numpy()
    found = {len(species): species}

    def recording(generate):
        def record(*args, **options):
            X, groups = generate(*args, **options)
            found[len(X)] = groups
            return X, groups

        return record

    for name in klastra.datasets.__all__:
        monkeypatch.setattr(klastra.datasets, name, recording(getattr(klastra.datasets, name)))
    return found


def labels_of(one):
    if isinstance(one, klastra.Analysis | klastra.Assignments):
        return one.labels
    is_model = isinstance(one, ClusterMixin | DensityMixin)
    return np.asarray(one.labels_) if is_model and hasattr(one, "labels_") else None


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.xdist_group("dask")] if "dask" in code else [])
        for page in PAGES
        if (code := code_of(page, "python"))
    ],
)
# The tests' own cluster may hold Dask's usual port, and the failed try leaves a socket unclosed.
@pytest.mark.filterwarnings("error", "ignore:Port 8787 is already", "ignore::ResourceWarning")
def test_the_python_examples_run_and_find_the_groups(page, in_a_clone, true_groups):
    """A page either makes assertions of its own, or leaves clusterings that can be judged."""
    code = code_of(page, "python")
    script = Path("example.py").absolute()  # Dask's workers import the main script
    script.write_text(code, "utf-8")
    names = runpy.run_path(str(script), run_name="__main__")
    with ExitStack() as stack:
        for one in names.values():
            if type(one).__name__ in ("LocalCluster", "Client"):
                stack.callback(one.close)
        if re.search(r"^ *assert ", code, re.MULTILINE):
            return
        found = {name: labels for name in names if (labels := labels_of(names[name])) is not None}
    assert found, "the page should keep a fitted estimator or an analysis, or have an assert"
    for name, labels in found.items():
        assert len(set(labels) - {-1}) > 1, name
        if len(labels) in true_groups:
            assert adjusted_rand_score(true_groups[len(labels)], labels) > 0.85, name


def command_lines():
    for page in PAGES:
        lines = code_of(page, "", "sh", "bash").replace("\\\n", "")
        for line in re.split(r"\n| (?:&&|\||>) ", lines):
            if line.startswith("klastra "):
                yield shlex.join(shlex.split(line, comments=True)[1:])


@pytest.mark.parametrize("line", sorted(set(command_lines())))
def test_the_commands_run_on_the_example_file_and_else_parse(line, in_a_clone):
    name, *arguments = words = shlex.split(line)
    is_local = any(word.startswith("examples/") for word in words) and "--scheduler" not in line
    if is_local or {"--help", "--version"} & set(words):
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert result.stdout
    else:
        parsed = get_command(app).commands[name].make_context(name, arguments)
        assert not parsed.args


def anchors_of(page):
    """As GitHub makes them: a repeated heading gets a number."""
    tokens, seen = PAGES[page], Counter()
    for place, token in enumerate(tokens):
        if token.type == "heading_open":
            text = "".join(part.content for part in tokens[place + 1].children)
            anchor = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def links_of(page):
    parts = [part for token in PAGES[page] for part in token.children or ()]
    return [link for part in parts if (link := part.attrs.get("href") or part.attrs.get("src"))]


def resolves(page, link):
    scheme, _, path, _, anchor = urlsplit(unquote(link))
    target = ((ROOT / page).parent / path if path else ROOT / page).resolve()
    if scheme or not anchor:
        return bool(scheme) or target.exists()
    return target.exists() and anchor in anchors_of(target.relative_to(ROOT.resolve()).as_posix())


def test_every_link_picture_and_anchor_resolves():
    links = [(page, link) for page in PAGES for link in links_of(page)]
    assert ("README.md", "docs/report.png") in links
    assert [one for one in links if not resolves(*one)] == []
    assert not any(resolves("README.md", link) for link in ("tour.md", "docs/tour.md#no", "#no"))


def test_the_reference_is_current():
    made = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))["reference"]()
    kept = (ROOT / "docs" / "reference.md").read_text("utf-8")
    assert "`labels`" in re.search(r"`Analysis`\*\*.*\n.*\n(.*)", made)[1]  # inherited, and lazy
    assert kept == made, "the code has changed: run `python docs/make_reference.py`"


def steady_cells(page):
    """The cells of the tour's tables, but for times and for the sets that a quick run shrinks."""
    varying = {"times", "million", "seconds", "million_blobs", "overlapping_groups"}
    cells = {}
    for name, text in re.findall(r"<!-- table: (\w+) -->\n\n((?:\|.*\n)+)", page):
        headings, _, *rows = (line.strip("| ").split(" | ") for line in text.splitlines())
        for row in rows:
            cells |= {(name, row[0], key): cell for key, cell in zip(headings, row, strict=True)}
    return {place: cell for place, cell in cells.items() if varying.isdisjoint(place)}


@pytest.mark.filterwarnings("error")
def test_the_tour_gives_the_tables_and_pictures_of_its_page(tmp_path):
    """Without a browser the figures are built, but not drawn."""
    kept = (ROOT / "docs" / "tour.md").read_text("utf-8")
    page = tmp_path / "tour.md"
    page.write_text(re.sub(r"(?m)^\|.*", "|", kept), "utf-8")
    can_draw = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    tour = runpy.run_path(str(ROOT / "examples" / "tour.py"))["main"]
    tour(out=tmp_path / "tour" if can_draw else None, page=page, quick=True)

    remedy = (
        "run `python examples/tour.py --out docs/tour --page docs/tour.md`, and reread the page"
    )
    assert steady_cells(kept)["judged", "kmeans", "silhouette"] == "0.427"  # as scikit-learn's
    assert steady_cells(page.read_text("utf-8")) == steady_cells(kept), remedy
    if can_draw:
        drawn = {f"tour/{path.name}" for path in tmp_path.glob("tour/*.png")}
        assert drawn == {link for link in links_of("docs/tour.md") if link.endswith(".png")}
