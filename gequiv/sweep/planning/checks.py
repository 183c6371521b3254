"""Whether a sweep's data bear out its symmetry and its gradients. Test rows stay unseen."""

import numpy as np

from gequiv.data.dataset import Dataset
from gequiv.symmetry import gradients
from gequiv.symmetry.check import MAX_ROWS, Verdict, check_symmetry, checked_row_count, some_rows
from gequiv.symmetry.screen import contradictions, screened_rows


def verdicts(data: Dataset) -> list[Verdict]:
    """The full check of every generator, which takes seconds."""
    if data.rep_in.is_trivial and data.rep_out.is_trivial:
        return []
    most = checked_row_count(data.rep_in, data.rep_out)
    x, y = _sample(data, most, drawn=min(most, MAX_ROWS // 5))
    return check_symmetry(x, y, data.rep_in, data.rep_out, task=data.task, names=_names(data))


def gradient_verdict(data: Dataset) -> gradients.GradientVerdict | None:
    """Whether the targets bear out the sign and the size of the gradients, if there are any."""
    if data.pool is None or data.pool.gradients is None:
        return None
    rows = data.pool.at(some_rows(len(data.pool.x), gradients.MAX_ROWS))
    return gradients.check_gradients(rows, data.encoding(), data.molecule)


def data_warnings(data: Dataset) -> list[str]:
    """What the quick checks before training hold against the config."""
    verdict = gradient_verdict(data)
    if verdict is None or verdict.outcome != "disagrees":
        return symmetry_warnings(data)
    contradicted = f"The targets contradict the {verdict.subject}, so no net can fit both."
    return [f"{contradicted} {verdict.text}", *symmetry_warnings(data)]


def symmetry_warnings(data: Dataset) -> list[str]:
    """A warning for each generator that the quick check finds to be plainly wrong."""
    most = screened_rows(data.rep_in, data.rep_out)
    is_built_in = data.config.target is not None  # which refuses a symmetry that it lacks
    if not most or is_built_in or (data.rep_in.is_trivial and data.rep_out.is_trivial):
        return []
    rows = _sample(data, most, drawn=most // 4)
    return [
        f"The data contradict generator {verdict.generator} of the declared symmetry, so a net "
        f"that obeys it cannot fit them. {verdict.text} Test the declaration with `gequiv check`, "
        "or set train.check_symmetry = false if you mean it. A symmetry that holds only roughly "
        'suits kind = "residual".'
        for verdict in contradictions(*rows, data.rep_in, data.rep_out, data.task, _names(data))
    ]


def _sample(data: Dataset, most: int, drawn: int) -> tuple[np.ndarray, np.ndarray]:
    """Some training and validation rows. A synthetic source gives `drawn` of the first kind."""
    parts = [data.pool or data.training_rows(drawn, 0), *filter(None, [data.validation])]
    first = len(parts[0].x)
    chosen = some_rows(sum(len(rows.x) for rows in parts), most)
    own = chosen[chosen < first], chosen[chosen >= first] - first
    parts = [rows.at(numbers) for rows, numbers in zip(parts, own, strict=False)]
    x, y = np.vstack([rows.x for rows in parts]), np.vstack([rows.y for rows in parts])
    return data.encoding().inputs(x), y


def _names(data: Dataset) -> list[str]:
    outputs = [name for column in data.schema.target_columns for name in column.features]
    return data.schema.features + outputs
