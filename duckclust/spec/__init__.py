"""All that a function's author declares with."""

from duckclust.core.data.bundle import MEMBER, Bundle
from duckclust.design.design import ROW, WEIGHT
from duckclust.spec.columns import (
    BIGINT,
    BOOLEAN,
    DOUBLE,
    DOUBLE_LIST,
    DOUBLES,
    FEW_TEXTS,
    INTEGER,
    MATRIX,
    ORDINAL,
    RAGGED,
    TEXT,
    TEXT_LIST,
    Coded,
    Column,
    Keys,
    Values,
    carried,
    coded,
)
from duckclust.spec.function import OUTPUT, Function
from duckclust.spec.group import Group, Members
from duckclust.spec.outputs import (
    FEATURE_LIST,
    GROUP_NOTE,
    N_SKIPPED,
    NOTE,
    AnyOrder,
    Applied,
    Args,
    Assigned,
    Company,
    EachOwn,
    Generated,
    Labelled,
    N,
    Outcome,
    Output,
    Pooled,
    Raw,
    Replaced,
    Scored,
    Scorer,
    Summary,
    Surveyed,
    Table,
    Together,
)
from duckclust.spec.params import Choice, Flag, Integer, Levels, Name, Names, Param, Real, Reals, Texts, Value
from duckclust.spec.roles import Role, key_tag
