"""Trains a small Hyena model to continue repeating patterns, with each sequence split over the ranks in zigzag.

    torchrun --nproc-per-node 4 examples/train_hyena.py

Rank 0 also trains a copy alone on the whole sequences, and the two losses must agree. Without a GPU, run it with
SHAPEJIT_DEVICE=emulator.
"""

import argparse
import os
from collections.abc import Iterator

import torch
import torch.distributed as dist
from torch import Tensor, nn

import shapejit

TOKENS, CHANNELS, BATCH, LENGTH, PERIOD = 8, 32, 2, 128, 4


class Block(nn.Module):
    def __init__(self, mixer: shapejit.nn.HyenaMixer) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.RMSNorm(CHANNELS), nn.Linear(CHANNELS, 3 * CHANNELS), mixer, nn.Linear(CHANNELS, CHANNELS)
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(x, self.layers(x))


def own_part(sequences: Tensor, group: shapejit.Group | None) -> Tensor:
    if group is None:
        return sequences
    chunks = sequences.chunk(2 * group.size, 1)
    return torch.cat([chunks[group.rank], chunks[-1 - group.rank]], 1)


def train(steps: int, device: str, group: shapejit.Group | None) -> Iterator[float]:
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Embedding(TOKENS, CHANNELS),
        Block(shapejit.nn.HyenaMixer(CHANNELS, taps=7, filters=2, group=group)),
        Block(shapejit.nn.HyenaMixer(CHANNELS, modes=16, group=group)),
        nn.Linear(CHANNELS, TOKENS),
    ).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    text = torch.randint(TOKENS, (BATCH, PERIOD)).repeat(1, LENGTH // PERIOD + 1).to(device)
    inputs, targets = own_part(text[:, :LENGTH], group), own_part(text[:, 1 : LENGTH + 1], group)
    for _ in range(steps):
        loss = nn.functional.cross_entropy(model(inputs).mT, targets, reduction="sum") / (BATCH * LENGTH)
        optimizer.zero_grad()
        loss.backward()
        loss = loss.detach()
        if group is not None:  # each rank has its share of the loss and of the gradients
            for share in (loss, *(parameter.grad for parameter in model.parameters())):
                dist.all_reduce(share)
        optimizer.step()
        yield loss.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=30)
    steps = parser.parse_args().steps
    device = "cpu" if os.environ.get("SHAPEJIT_DEVICE") == "emulator" else "cuda"
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group("gloo")  # which, unlike NCCL, lets ranks share a GPU
    group = shapejit.Group()
    together = list(train(steps, device, group))
    shapejit.check()
    if group.rank == 0:
        alone = list(train(steps, device, None))
        for step, losses in enumerate(zip(alone, together, strict=True)):
            print("step {}: loss {:.5f} on one rank, {:.5f} on".format(step, *losses), group.size)
        torch.testing.assert_close(together, alone, rtol=1e-3, atol=1e-4)
        print("the losses agree")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
