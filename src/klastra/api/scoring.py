"""`score`: judge labels that were made elsewhere."""

from typing import Any, Unpack

import numpy as np

from klastra.analysis.judgement import Judgement
from klastra.analysis.method import check_seed
from klastra.analysis.summary import score_clusters
from klastra.analysis.treatment import first_choice
from klastra.analysis.validation import number_classes
from klastra.api.preparation import Reading, prepare_whole


def score(
    source: Any,
    labels: Any,
    *,
    truth: Any = None,
    target: Any = None,
    scale: str = "auto",
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Judgement:
    """Score and describe given clusters, on the columns and the scale that `analyze` would use.

    `labels` names a column, or gives a label for each row. Rows labelled -1 or blank are noise. The
    other parameters are those of `analyze`.
    """
    seed = check_seed(seed)
    table = prepare_whole(
        source, "score", scale, reading, labels=labels, truth=truth, target=target
    )
    if table.labels is None:
        raise ValueError("labels must name a column, or give a label for each row")
    numbers, names = number_classes(table.labels.cells)
    noise_rows, blanks = int(np.count_nonzero(numbers < 0)), table.labels.cells.null_count()
    if not 1 < len(names) < len(numbers) - noise_rows:
        raise ValueError(
            f"--labels: {table.labels.column!r} makes {len(names):,} cluster(s) of "
            f"{len(numbers) - noise_rows:,} rows; scores need two or more, and fewer than rows"
        )
    matrix, columns = table.encode()
    scores, scored_rows = score_clusters(matrix, numbers, seed)
    used = first_choice(table.typed, table.uses_all_columns).columns
    profiles, explanation = table.explain(used, matrix, numbers, seed)
    unlabelled = [f"Rows with a blank label, which count as noise: {blanks:,}."] if blanks else []
    return Judgement(
        rows=len(matrix),
        n_clusters=len(names),
        noise_rows=noise_rows,
        noise_share=noise_rows / len(matrix),
        names=tuple(names),
        scale=table.scale,
        columns=columns,
        scores=scores,
        scored_rows=scored_rows,
        profiles=profiles,
        explanation=explanation,
        notes=(*table.notes, *unlabelled),
        truth=table.agreement(numbers),
        target=table.prediction(matrix, numbers, seed),
    )
