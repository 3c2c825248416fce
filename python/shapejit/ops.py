"""Importing this registers the operators as `torch.ops.shapejit.*`. Tracing one of the public functions does so too.

`NAME` is pure. `NAME_into` fills a last argument `out` instead of returning its first result. `NAME_across` is
collective: its last argument is a `group_name`. A result that was not asked for is an empty tensor.
"""

import shapejit._torch.custom_ops  # noqa: F401  (registers the ops)
from shapejit._torch.group_names import group_name

__all__ = ["group_name"]
