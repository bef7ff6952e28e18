"""Trains a workload with PyTorch on the GPU: gpu_peer.py WORKLOAD POLICY.

Its first answer says that it is ready. Each line of its input, `eager EPOCHS` or `compiled EPOCHS`, is then answered
with the epochs' seconds. So several peers can start and compile side by side, and be timed one at a time.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

from peer_torch import prepare
from workload import Workload


class Training:
    """Batches are copied from pinned memory, in order, on a stream of their own. The host waits once an epoch."""

    def __init__(self, workload: Workload, policy: str) -> None:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.benchmark = True
        x, y, self.net, self.optimizer = prepare(workload, "cuda")
        self.batches = list(zip(*(array.pin_memory().split(workload.batch_size) for array in (x, y)), strict=True))
        self.is_mixed = policy == "mixed_bfloat16"
        # A second stream costs the host more than a small batch's copy costs the GPU.
        self.copies = torch.cuda.Stream() if self.batches[0][0].nbytes > 4 << 20 else None

    def loss(self, samples: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=self.is_mixed):
            return nn.functional.cross_entropy(self.net(samples), labels)

    def on_gpu(self, array: torch.Tensor) -> torch.Tensor:
        if self.copies is None:
            return array.cuda(non_blocking=True)
        with torch.cuda.stream(self.copies):
            copy = array.cuda(non_blocking=True)
        torch.cuda.current_stream().wait_stream(self.copies)
        copy.record_stream(torch.cuda.current_stream())
        return copy

    def epoch_seconds(self, loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]) -> float:
        start = time.perf_counter()
        for samples, labels in self.batches:
            self.optimizer.zero_grad()
            loss(self.on_gpu(samples), self.on_gpu(labels)).backward()
            self.optimizer.step()
        torch.cuda.synchronize()
        return time.perf_counter() - start


def main() -> None:
    training = Training(Workload(Path(sys.argv[1])), sys.argv[2])
    # This mode replays CUDA graphs, as lamina does.
    losses = {"eager": training.loss, "compiled": torch.compile(training.loss, mode="reduce-overhead")}
    print(
        f"\nanswer: PyTorch {torch.__version__} with cuDNN {torch.backends.cudnn.version()} has cudnn.benchmark,"
        " fused optimizers and autocast, and copies its batches from pinned memory.",
        flush=True,
    )
    for line in sys.stdin:
        mode, epochs = line.split()
        seconds = [training.epoch_seconds(losses[mode]) for _ in range(int(epochs))]
        torch.cuda.empty_cache()  # other processes need the GPU's memory now
        print("\nanswer:", *seconds, flush=True)


if __name__ == "__main__":
    main()
