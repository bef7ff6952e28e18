"""Exports a workload's PyTorch form, and prints its number of parameters: export_onnx.py WORKLOAD BATCH_SIZE FILE.

ONNX Runtime gets what suits it best: a fixed batch size, channels-first pictures, time-first sequences for recurrent
layers, and its own fused attention.
"""

import sys
from pathlib import Path
from typing import Any

import torch

from peer_torch import RECURRENT, Net
from workload import Workload


class ServedNet(Net):
    def call(self, index: int, kind: str, arguments: dict[str, Any], inputs: list[torch.Tensor]) -> torch.Tensor:
        x = inputs[0]
        if kind == "Flatten":
            if index == len(self.layers):
                self.layers.append(torch.nn.Flatten())
            return self.layers[index](x)
        if kind == "GlobalAveragePooling2D" and torch.onnx.is_in_onnx_export():
            # Unlike a mean, it reads the blocked layout of the convolutions.
            shape = (*x.shape[:2], 1, 1)
            return torch.onnx.ops.symbolic("GlobalAveragePool", (x,), dtype=x.dtype, shape=shape).flatten(1)
        if kind == "MultiHeadAttention" and torch.onnx.is_in_onnx_export():
            layer = self.layers[index]
            operands = (x, layer.in_proj_weight, layer.in_proj_bias)
            heads = {"num_heads": layer.num_heads}
            return layer.out_proj(
                torch.onnx.ops.symbolic(
                    "com.microsoft::Attention", operands, heads, dtype=x.dtype, shape=x.shape, version=1
                )
            )
        return super().call(index, kind, arguments, inputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.workload.connect(x, self.call)


def main() -> None:
    workload, batch_size = Workload(Path(sys.argv[1])), int(sys.argv[2])
    torch.manual_seed(0)
    x = torch.zeros(batch_size, *workload.input["shape"], dtype=getattr(torch, workload.input.get("dtype", "float32")))
    if x.ndim == 4:
        x = x.permute(0, 3, 1, 2).contiguous()
    net = ServedNet(workload)
    with torch.no_grad():
        net(x[:1].expand(2, *x.shape[1:]))
    for layer in net.layers:
        if isinstance(layer, torch.nn.RNNBase):
            layer.batch_first = False
        elif isinstance(layer, torch.nn.MultiheadAttention):
            layer.in_proj_weight = torch.nn.Parameter(layer.in_proj_weight.T.contiguous())
    if any(kind in RECURRENT for kind, _ in workload.layers):
        x = x.transpose(0, 1).contiguous()
    torch.onnx.export(net.eval(), (x,), sys.argv[3], external_data=False, verbose=False)
    print(sum(parameter.numel() for parameter in net.parameters()))


if __name__ == "__main__":
    main()
