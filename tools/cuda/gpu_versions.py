"""Prints the versions of NVIDIA's libraries, and their files: gpu_versions.py FOLDER….

It needs a process of its own, since PyTorch does not import after other versions of its libraries have been loaded.
"""

import ctypes
import sys
from pathlib import Path


def load(file: str) -> ctypes.CDLL:
    """From the first folder that has it, as lamina does."""
    paths = [Path(folder) / file for folder in sys.argv[1:]]
    path = next((str(path) for path in paths if path.exists()), file)
    print(f"{path}: ", end="", flush=True)
    return ctypes.CDLL(path)


def main() -> None:
    major, minor = ctypes.c_int(), ctypes.c_int()
    load("libcuda.so.1").cuDriverGetVersion(ctypes.byref(major))
    print("the driver runs CUDA", major.value)
    load("libnvrtc.so.13").nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    print(f"NVRTC {major.value}.{minor.value}")
    print("cuBLASLt", load("libcublasLt.so.13").cublasLtGetVersion())
    print("cuDNN", load("libcudnn.so.9").cudnnGetVersion())


if __name__ == "__main__":
    main()
