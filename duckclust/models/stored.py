"""Reads the JSON of stored models, of any released version. docs/models.md describes the format."""

import msgspec

from duckclust.errors import DuckclustError, listing
from duckclust.models import version_1
from duckclust.models.base import FORMAT, KINDS, VERSION, Model, need


class _Header(msgspec.Struct):
    format: str
    version: int
    kind: str


def load_all(texts: list[str | None]) -> list[Model]:
    """The models of one call. The NULL of a group that could not be fitted is passed over."""
    models = [load(text) for text in texts if text is not None]
    require_some(models)
    if all(model.version == 1 for model in models):
        models = version_1.with_timestamps(models)
    shapes = {(m.kind, m.shape, m.features, tuple((own.column, own.domain) for own in m.per)) for m in models}
    if len(shapes) > 1:
        raise DuckclustError("the models differ in kind, size or columns. Pass the rows of one call.")
    if len(variants := {model.variant for model in models}) > 1:
        raise DuckclustError(
            f"there are {len(variants)} models for each row, and only one can apply. "
            f"Pick one in a CTE, as with WHERE {models[0].variant}."
        )
    if len({tuple(own.domain.value(own.value) for own in model.per) for model in models}) < len(models):
        raise DuckclustError(
            f"there are {len(models)} models, but only one can apply to each row. Pass the rows of one call."
        )
    return models


def require_some(models: list[Model]) -> None:
    if not models:
        raise DuckclustError("there is no model: pass the rows of a call with output := 'model'.")


def load(text: str) -> Model:
    try:
        header = msgspec.json.decode(text, type=_Header)
        need(header.format == FORMAT, f"its format is not {FORMAT!r}")
        need(header.version >= 1, "its version is not a whole number from 1")
        if header.version <= VERSION:
            if header.kind not in KINDS:
                raise ValueError(f"'kind' must be one of {listing(KINDS)}")
            current = version_1.migrate(text) if header.version == 1 else text
            model = msgspec.json.decode(current, type=KINDS[header.kind])
            model.verify()
            return model
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        raise DuckclustError(f"the model that starts {text[:30]!r} is not a valid duckclust model: {error}.") from None
    raise DuckclustError(
        f"the model has format version {header.version}, and this release reads up to {VERSION}. Please upgrade."
    )
