"""A convolution whose sequence is split over the ranks, on one host or several.

    torchrun --nproc-per-node 4 examples/under_torchrun.py

Without a GPU, run it with SHAPEJIT_DEVICE=emulator.
"""

import os

import torch
import torch.distributed as dist

import shapejit

CHANNELS, SAMPLES_PER_RANK, TAPS = 16, 256, 7


def main() -> None:
    device = "cpu" if os.environ.get("SHAPEJIT_DEVICE") == "emulator" else "cuda"
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    # Any backend will do: it carries only the group's set-up.
    dist.init_process_group("gloo")
    group = shapejit.Group()

    torch.manual_seed(0)
    x1, x2, v = torch.randn(3, 1, CHANNELS, group.size * SAMPLES_PER_RANK, device=device)
    h, bias = torch.randn(CHANNELS, TAPS, device=device), torch.randn(CHANNELS, device=device)
    own = slice(group.rank * SAMPLES_PER_RANK, (group.rank + 1) * SAMPLES_PER_RANK)

    y = shapejit.hyena_conv(
        x1[..., own], x2[..., own], v[..., own], h, bias, CHANNELS, 1, group, with_zigzag_splitting=False
    )
    shapejit.check()

    whole = shapejit.hyena_conv(x1, x2, v, h, bias, CHANNELS, 1)
    torch.testing.assert_close(y, whole[:, own], atol=1e-4, rtol=1e-4)
    dist.barrier()
    if group.rank == 0:
        print(f"{group.size} ranks match one, by {group.transport}: {group.transport_reason}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
