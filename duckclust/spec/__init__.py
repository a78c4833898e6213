"""All that a function's author declares with."""

from duckclust.core.data.bundle import MEMBER, Bundle
from duckclust.design.design import ROW, WEIGHT
from duckclust.spec.applied import Applied, Assigned, Company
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
    Args,
    Generated,
    Labelled,
    N,
    Outcome,
    Output,
    Raw,
    Replaced,
    Scored,
    Scorer,
    Summary,
    Surveyed,
    Table,
)
from duckclust.spec.params import Choice, Flag, Integer, Levels, Name, Names, Param, Real, Reals, Texts, Value
from duckclust.spec.roles import Role, key_tag
from duckclust.spec.together import AnyOrder, EachOwn, Pooled, Together
