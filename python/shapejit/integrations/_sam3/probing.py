"""Compares a step with its original, which runs on the CPU."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

import shapejit
from shapejit.integrations._comparing import difference, f32_on_the_cpu
from shapejit.integrations._sam3.plain_kernels import with_plain_kernels
from shapejit.integrations._sam3.stand_in import StepStandIn

Call = dict[str, Any]  # arguments by name
Probe = Callable[[StepStandIn, torch.device], str | None]  # gives the first difference


def mismatch(stand_in: StepStandIn, probe: Probe, device: torch.device) -> str | None:
    """The first way in which the original differs from the stand-in, whose kernels run on `device`."""
    theirs, ours = _parameters(stand_in.__wrapped__), _parameters(stand_in.compute)
    if theirs != ours:
        return f"the model takes {theirs}, not {ours}"
    try:
        with f32_on_the_cpu():
            return probe(stand_in, device)
    except shapejit.ArgumentError as refusal:
        return str(refusal)
    except shapejit.Error:
        raise
    except Exception as error:
        return f"a probe raises {error!r}"


def on_calls(calls: Callable[[], Iterable[Call]]) -> Probe:
    """Compares the results, and what has become of the arguments."""

    def probe(stand_in: StepStandIn, device: torch.device) -> str | None:
        for call in calls():
            theirs, ours = _copied(call, torch.device("cpu")), _copied(call, device)
            results = with_plain_kernels(stand_in.__wrapped__)(**theirs), stand_in.compute(**ours)
            if found := difference("result", *results) or difference("arguments", theirs, ours):
                return found
        return None

    return probe


def _parameters(function: Callable[..., Any]) -> str:
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def _copied(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor):
        return value.to(device, copy=True)
    if isinstance(value, SimpleNamespace):
        return SimpleNamespace(**_copied(vars(value), device))
    if isinstance(value, dict):
        return {key: _copied(each, device) for key, each in value.items()}
    return copy.deepcopy(value)
