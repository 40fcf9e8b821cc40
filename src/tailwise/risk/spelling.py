"""Risk measures as text, for command lines, settings files and stored runs."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, Any

from tailwise.errors import InputError, suggestion
from tailwise.risk.distortions import (
    CVaR,
    Distortion,
    Mean,
    OptimisticCVaR,
    PiecewiseDistortion,
    VaR,
    Wang,
    WorstCase,
)
from tailwise.risk.measure import RiskMeasure
from tailwise.risk.moments import Entropic, EVaR, MeanStd

if TYPE_CHECKING:
    from pydantic_core import CoreSchema

MEASURES: dict[str, type[RiskMeasure]] = {
    measure.name: measure
    for measure in (
        Mean,
        CVaR,
        VaR,
        EVaR,
        Wang,
        Entropic,
        MeanStd,
        WorstCase,
        OptimisticCVaR,
        PiecewiseDistortion,
    )
}
NEUTRAL = (Mean(), CVaR(1), OptimisticCVaR(1), EVaR(1), Entropic(0), MeanStd(0))
"""Ways to spell the mean."""


def parse_risk(risk: str | RiskMeasure) -> RiskMeasure:
    """The measure that a spelling names; `str` of a measure gives its spelling.

    >>> parse_risk("cvar:0.1")
    CVaR(level=0.1)
    """
    if isinstance(risk, RiskMeasure):
        return risk
    name, _, given = (part.strip() for part in str(risk).lower().partition(":"))
    if name not in MEASURES:
        raise InputError(f"there is no risk measure {name!r}. {suggestion(name, MEASURES)}")
    measure: Any = MEASURES[name]
    fields = dataclasses.fields(measure)
    try:
        numbers = [float(number) for number in given.split(",")] if given else []
    except ValueError:
        numbers = None
    if numbers and measure is PiecewiseDistortion:
        return PiecewiseDistortion(tuple(numbers))
    if numbers is None or len(numbers) != len(fields):
        example = f"{name}:0,0.8,1" if measure is PiecewiseDistortion else f"{name}:0.1"
        mend = f"Give its {fields[0].name}, as in {example}" if fields else f"Write just {name}"
        raise InputError(f"cannot read the risk measure {risk!r}. {mend}.")
    parsed: RiskMeasure = measure(*numbers)
    return parsed


class _Spelled:
    """Tells pydantic to read a measure from its spelling, and to write it as that."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> "CoreSchema":
        from pydantic_core import core_schema

        def storable(risk: str | RiskMeasure) -> RiskMeasure:
            return risk.tabulated() if isinstance(risk, Distortion) else parse_risk(risk)

        return core_schema.no_info_plain_validator_function(
            storable, serialization=core_schema.plain_serializer_function_ser_schema(str)
        )


Risk = Annotated[RiskMeasure, _Spelled()]
"""The type of a setting that holds a risk measure."""
