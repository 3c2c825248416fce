"""What a user's operator is made from, as plain values that can be pickled."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from shapejit import _native
from shapejit._errors import Error

_Function = Callable[..., Any]

# A new field of Definition needs a default, and any other change a new number.
_PICKLE_VERSION = 1


class Definition(NamedTuple):
    name: str
    signature: str
    recipe: tuple[Any, ...]
    geometry: list[str]  # the grid, the block, shared_bytes, the cluster and peer_bytes
    dependent: bool
    cooperative: bool
    tuned: list[tuple[str, str, object]]  # as a recipe's constants, each as often as it has values

    def native(self) -> _native.Operator:
        kernel, tuned = _native.Spec(*self.recipe[:-1]), _native.Spec("", "", self.tuned, "", {}, [], [], False)
        return _native.Operator(
            self.name, self.signature, kernel, self.geometry, self.dependent, self.cooperative, tuned
        )

    def torch_name(self, backward: _Function | None) -> str:
        """PyTorch caches graphs on disk by their ops' names, so this changes with all that a graph depends on."""
        code = getattr(backward, "__code__", None)
        steps = code and (
            code.co_code,
            code.co_names,
            [each for each in code.co_consts if isinstance(each, int | float)],
        )
        digest = hashlib.sha256(repr((self.signature, self.recipe[2], steps)).encode()).hexdigest()
        return f"{self.name.replace('.', '_')}_{digest[:8]}"

    def pickled(self, torch_name: str, *functions: _Function | None) -> dict[str, Any]:
        """A lambda cannot be pickled, so its module is named, whose import makes the operator again."""
        held: list[bytes | None] = []
        modules = []
        for function in functions:
            try:
                held.append(pickle.dumps(function))
            except (pickle.PicklingError, AttributeError, TypeError):
                held.append(None)
                modules.append(getattr(function, "__module__", None) or "__main__")
        fields = self._asdict()
        return {
            "version": _PICKLE_VERSION,
            "fields": fields,
            "functions": held,
            "modules": modules,
            "torch_name": torch_name,
        }

    @staticmethod
    def unpickled(state: dict[str, Any]) -> tuple[Definition, list[_Function | None]]:
        if state["version"] != _PICKLE_VERSION or not state["fields"].keys() <= set(Definition._fields):
            raise Error(
                f"the pickled operator has version {state['version']} and the fields {', '.join(state['fields'])}, "
                f"which shapejit {_native.version} cannot read; upgrade shapejit"
            )
        for module in state["modules"]:
            with contextlib.suppress(ImportError):  # calls need none of its functions
                importlib.import_module(module)
        return Definition(**state["fields"]), [
            _lost if each is None else pickle.loads(each) for each in state["functions"]
        ]


def _lost(*_given: object) -> NoReturn:
    raise Error(
        "this operator's backward or reference could not be pickled with it; make that a function at the top of a "
        "module, or make the operator there"
    )
