"""Models as versioned JSON. docs/models.md describes the format."""

import json
from typing import Any

from duckclust.bridge.fields import Field, Levels, Vector
from duckclust.bridge.groups import Group
from duckclust.core.centers import Centers
from duckclust.core.linear import Linear

FORMAT = "duckclust"
VERSION = 1


def dump(kind: str, group: Group, scorer: Centers | Linear, **extra: Any) -> str:
    layout = group.layout
    per = layout.group and {"column": layout.group.column, "value": layout.group.texts[group.code].as_py()}
    head = {"format": FORMAT, "version": VERSION, "kind": kind, "per": per}
    features = [
        _feature(f, group.unseen[span].tolist()) for f, span in zip(layout.features, layout.spans, strict=False)
    ]
    return json.dumps(head | {"features": features} | _numbers(scorer) | extra, ensure_ascii=False, allow_nan=False)


def _feature(field: Field, unseen: list[bool]) -> dict[str, Any]:
    if isinstance(field, Levels):
        levels = field.texts.to_pylist()
        absent = [level for level, lacking in zip(levels, unseen, strict=True) if lacking]
        return {"column": field.column, "type": "category", "levels": levels, "unseen": absent}
    if isinstance(field, Vector):
        return {"column": field.column, "type": "vector", "length": field.length}
    return {"column": field.column, "type": "number"}


def _numbers(scorer: Centers | Linear) -> dict[str, Any]:
    if isinstance(scorer, Linear):
        return {name: values.tolist() for name, values in vars(scorer).items()}
    scaling = scorer.scaling
    return {
        "metric": scaling.metric.name,
        "shift": scaling.shift.tolist(),
        "divisor": scaling.divisor.tolist(),
        "centers": scorer.centers.tolist(),
    }
