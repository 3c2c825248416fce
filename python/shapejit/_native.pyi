from collections.abc import Callable, Sequence
from typing import Any

# Wherever a tensor goes, so does an array of CuPy, JAX or NumPy; the results are then of its kind.
from torch import Tensor

version: str

class GroupOptions:
    def __init__(
        self,
        device: int | None,
        heap_bytes: int | None,
        timeout: float | None,
        transport: str | None,
        shared_bytes: int,
        /,
    ) -> None: ...

class Group:
    @staticmethod
    def join(rank: int, size: int, all_gather: Callable[[bytes], bytes], options: GroupOptions, /) -> Group: ...
    @staticmethod
    def from_nccl(communicator: int, options: GroupOptions, /) -> Group: ...
    @staticmethod
    def threads(size: int, options: GroupOptions, /) -> list[Group]: ...
    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def transport(self) -> str: ...
    @property
    def transport_reason(self) -> str: ...
    @property
    def max_blocks(self) -> int: ...
    @property
    def failed(self) -> bool: ...
    def refuse(self) -> None: ...
    def barrier(self) -> None: ...

class Output:
    def __init__(self, shape: list[int], dtype: str, /) -> None: ...

class Template:
    def launch(
        self,
        arguments: tuple[object, ...],
        grid: int | Sequence[int],
        block: int | Sequence[int],
        shared_bytes: int,
        cluster: int | Sequence[int],
        dependent: object,
        strided: object,
        /,
    ) -> Any: ...
    def occupancy(self, threads: int, shared_bytes: int, /) -> int: ...
    @property
    def native_handle(self) -> int: ...
    @property
    def source(self) -> str: ...

def compile(
    source: str,
    entry: str,
    constants: list[tuple[str, str, object]],
    name: str,
    headers: dict[str, str],
    include_paths: Sequence[str | bytes],
    options: list[str],
    arch_specific: bool,
    device: int | None,
    /,
) -> Template: ...
def gather_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None, group: Group | None, out: Tensor | None, /
) -> Tensor: ...
def rope_index(
    input_ids: Tensor,
    image_grid_thw: Tensor | Sequence[Sequence[int]] | None,
    video_grid_thw: Tensor | Sequence[Sequence[int]] | None,
    second_per_grid_ts: Tensor | Sequence[float] | None,
    attention_mask: Tensor | None,
    spatial_merge_size: int,
    image_token_id: int,
    video_token_id: int,
    vision_start_token_id: int,
    tokens_per_second: float,
    convention: str,
    token_types: Tensor | None,
    check: bool,
    /,
) -> tuple[Tensor, Tensor]: ...
def suppress_masks(
    masks: Tensor,
    scores: Tensor | None,
    counts: list[int] | None,
    last_occluded: Tensor,
    iou_threshold: float,
    reverse: bool,
    group: Group | None,
    out: Tensor | None,
    return_areas: bool,
    /,
) -> tuple[Tensor, Tensor | None, Tensor, Tensor | None]: ...
def gather_masks(
    masks: Tensor, scores: Tensor | None, counts: list[int] | None, group: Group | None, /
) -> tuple[Tensor, Tensor | None]: ...
def mask_iou(a: Tensor, b: Tensor, /) -> Tensor: ...
def hyena_conv(
    x1: Tensor,
    x2: Tensor,
    v: Tensor,
    h: Tensor,
    bias: Tensor | None,
    num_groups: int,
    group_dim: int,
    group: Group | None,
    zigzag: bool,
    flip_taps: bool,
    sharded_filter: bool,
    out: Tensor | None,
    /,
) -> Tensor: ...
def refuse_jit_trace(op: str, /) -> None: ...
def check() -> None: ...
def wait_for_compiles() -> None: ...
def stats() -> dict[str, int]: ...
def emulates() -> bool: ...
