import torch.distributed as dist

from shapejit._errors import ArgumentError
from shapejit._group import Group


def or_default(op: str, group: Group | dist.ProcessGroup | None) -> Group | dist.ProcessGroup:
    chosen = dist.group.WORLD if group is None else group
    if chosen is None:
        raise ArgumentError(
            f"{op}: here group=None means torch.distributed's default group; call init_process_group first, or "
            f"shapejit.{op} for this rank alone"
        )
    return chosen
