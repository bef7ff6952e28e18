"""Trains a workload with plain PyTorch and prints each epoch's seconds: peer_torch.py WORKLOAD EPOCHS [compile].

Written as a PyTorch user who cares for speed would: channels-last pictures, fused optimizers and attention.
"""

import sys
import time
from pathlib import Path
from typing import Any

import torch
from torch import nn

from workload import Workload

ACTIVATIONS = {None: nn.Identity, "relu": nn.ReLU, "gelu": nn.GELU, "softmax": lambda: nn.Softmax(-1)}
RECURRENT = {"LSTM": nn.LSTM, "GRU": nn.GRU}


def padding(a: dict[str, Any], size: int) -> int:
    return size // 2 if a.get("padding") == "same" else 0


def module(kind: str, a: dict[str, Any], x: torch.Tensor) -> nn.Module:
    channels, width = x.shape[1], x.shape[-1]
    match kind:
        case "Dense":
            return nn.Sequential(nn.Linear(width, a["units"]), ACTIVATIONS[a.get("activation")]())
        case "Conv2D" | "DepthwiseConv2D":
            size, groups = a["kernel_size"], 1 if kind == "Conv2D" else channels
            filters, strides, bias = a.get("filters", channels), a.get("strides", 1), a.get("use_bias", True)
            conv = nn.Conv2d(channels, filters, size, strides, padding(a, size), groups=groups, bias=bias)
            return nn.Sequential(conv, ACTIVATIONS[a["activation"]]()) if "activation" in a else conv
        case "BatchNormalization":
            return nn.BatchNorm2d(channels) if x.ndim == 4 else nn.BatchNorm1d(channels)
        case "LayerNormalization":
            return nn.LayerNorm(width)
        case "ReLU":
            return nn.Hardtanh(0, a["max_value"], inplace=True) if "max_value" in a else nn.ReLU(inplace=True)
        case "Activation":
            return ACTIVATIONS[a["activation"]]()
        case "MaxPooling2D":
            size = a.get("pool_size", 2)
            return nn.MaxPool2d(size, a.get("strides", size), padding(a, size))
        case "Dropout":
            return nn.Dropout(a["rate"])
        case "Embedding":
            return nn.Embedding(a["input_dim"], a["output_dim"])
        case "LSTM" | "GRU":
            return RECURRENT[kind](width, a["units"], batch_first=True)
        case "MultiHeadAttention":
            if a["num_heads"] * a["key_dim"] != width:
                raise ValueError(f"PyTorch's attention needs num_heads * key_dim to be the input's width, {width}")
            return nn.MultiheadAttention(width, a["num_heads"], batch_first=True)
        case "Add" | "Flatten" | "GlobalAveragePooling1D" | "GlobalAveragePooling2D":
            return nn.Identity()
    raise ValueError(f"no PyTorch form for the layer {kind}")


class Net(nn.Module):
    def __init__(self, workload: Workload) -> None:
        super().__init__()
        self.workload = workload
        self.layers = nn.ModuleList()

    def call(self, index: int, kind: str, arguments: dict[str, Any], inputs: list[torch.Tensor]) -> torch.Tensor:
        x = inputs[0]
        if index == len(self.layers):
            self.layers.append(module(kind, arguments, x))
        match kind:
            case "Add":
                return x + inputs[1]
            case "Flatten":
                return x.permute(0, 2, 3, 1).flatten(1)
            case "GlobalAveragePooling1D":
                return x.mean(1)
            case "GlobalAveragePooling2D":
                return x.mean((2, 3))
            case "LSTM" | "GRU":
                sequence, states = self.layers[index](x)
                last = states[0] if kind == "LSTM" else states
                return sequence if arguments.get("return_sequences") else last[0]
            case "MultiHeadAttention":
                return self.layers[index](x, x, x, need_weights=False)[0]
        return self.layers[index](x)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.workload.connect(x.permute(0, 3, 1, 2) if x.ndim == 4 else x, self.call)


def prepare(workload: Workload, device: str) -> tuple[torch.Tensor, torch.Tensor, Net, torch.optim.Optimizer]:
    """The data on the host, and the network with its optimizer on `device`."""
    x, y = (torch.from_numpy(array) for array in workload.data())
    net = Net(workload)
    net(x[:2])
    net.to(device, memory_format=torch.channels_last)
    name, a = workload.optimizer
    if name == "adam":
        optimizer = torch.optim.Adam(net.parameters(), fused=True)
    else:
        optimizer = torch.optim.SGD(net.parameters(), a["learning_rate"], a["momentum"], fused=True)
    return x, y.long(), net, optimizer


def main() -> None:
    workload = Workload(Path(sys.argv[1]))
    x, y, net, optimizer = prepare(workload, "cpu")
    forward = torch.compile(net) if "compile" in sys.argv[3:] else net
    for _ in range(int(sys.argv[2])):
        start = time.perf_counter()
        for batch in torch.randperm(len(x)).split(workload.batch_size):
            optimizer.zero_grad()
            nn.functional.cross_entropy(forward(x[batch]), y[batch]).backward()
            optimizer.step()
        print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
