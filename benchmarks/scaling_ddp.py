"""The scaling benchmark's models in PyTorch, under DistributedDataParallel, with a core for each worker."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from tfleet.supervise import netns

SECONDS = 2.5


def model_of(name):
    import torch
    from torch import nn

    class Apply(nn.Module):
        def __init__(self, function, *parts):
            super().__init__()
            self.function, self.parts = function, nn.ModuleList(parts)

        def forward(self, x):
            return self.function(x, *self.parts)

    def convolve(before, after, stride=1):
        return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after))

    def block(before, after):
        skip = Apply(
            lambda x, a, b: (x + b(a(x).relu())).relu(), convolve(after, after), convolve(after, after)
        )
        return convolve(before, after, 2), nn.ReLU(), skip

    def pair(*widths):
        first, second = (nn.Conv2d(widths[i], widths[i + 1], 3, padding=1) for i in range(2))
        return first, nn.ReLU(), second, nn.ReLU(), nn.MaxPool2d(2)

    def head(*widths):
        steps = [(nn.Linear(a, b), nn.ReLU()) for a, b in zip(widths, [*widths[1:], 10], strict=True)]
        return [layer for step in steps for layer in step][:-1]

    def attention():
        return nn.TransformerEncoderLayer(256, 4, 1024, dropout=0, batch_first=True)

    def both(x, first, second):
        return torch.cat([first(x[:, 0]), second(x[:, 1])], 1)

    pixels, mean = Apply(lambda x: x.permute(0, 3, 1, 2) / 255), Apply(lambda x: x.mean(1))
    last = Apply(lambda x, lstm: lstm(x)[0][:, -1], nn.LSTM(128, 128, batch_first=True))
    layers = {
        "transformer": lambda: [nn.Embedding(8000, 256), attention(), attention(), mean, *head(256)],
        "lstm": lambda: [nn.Embedding(8000, 128), last, *head(128)],
        "residual": lambda: [
            *(pixels, *block(3, 32), *block(32, 64), *block(64, 128)),
            *(Apply(lambda x: x.mean((2, 3))), *head(128)),
        ],
        "cifar": lambda: [pixels, *pair(3, 16, 32), *pair(32, 64, 128), nn.Flatten(), *head(8192, 512, 256)],
        "dense": lambda: head(512, 1024, 1024),
        # Dense gradients, because that is what PyTorch's Adam takes.
        "embeddings": lambda: [Apply(both, *(nn.Embedding(125_000, 32) for _ in range(2))), *head(64, 64)],
    }
    return nn.Sequential(*layers[name]())


def rate(model, x, y, workers):
    """Examples a second over all workers. The first worker decides when to stop."""
    import torch

    optimizer, steps = torch.optim.Adam(model.parameters(), fused=True), 2
    for _ in range(2):  # the first round warms up, and sizes the second
        start = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
        each = (time.perf_counter() - start) / steps
        planned = torch.tensor(max(5, int(SECONDS / each)))
        if workers > 1:
            torch.distributed.broadcast(planned, 0)
        steps = int(planned)
    return workers * len(x) / each


def main() -> None:
    """Takes NAME:BATCH:ARRAYS for each model, and prints the rates of one worker and of two."""
    with netns.private_network() as holder:
        netns.join(holder)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    meeting, cores = Path(tempfile.mkdtemp(), "meeting"), sorted(os.sched_getaffinity(0))
    rank = int(os.fork() == 0)
    os.sched_setaffinity(0, {cores[rank]})
    import numpy as np  # only now: joining a namespace needs a process with one thread
    import torch

    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
    rates = {}
    for name, batch, path in (argument.split(":", 2) for argument in sys.argv[1:]):
        x, y = (torch.from_numpy(np.load(path)[key][: int(batch)]) for key in "xy")
        alone = None if rank else rate(model_of(name), x, y, 1)
        rates[name] = alone, rate(torch.nn.parallel.DistributedDataParallel(model_of(name)), x, y, 2)
    if not rank:
        print(json.dumps(rates), flush=True)
    torch.distributed.barrier()
    os._exit(0)


if __name__ == "__main__":
    main()
