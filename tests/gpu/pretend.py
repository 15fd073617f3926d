"""Builds the pretend GPU, and gives the environment in which TensorFlow finds it."""

import importlib.util
import platform
import re
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
TENSORFLOW = Path(importlib.util.find_spec("tensorflow").origin).parent
NVCC = TENSORFLOW.parent / "nvidia/cuda_nvcc"
HEADERS = (
    TENSORFLOW / "include/external/cuda_cudart/include",
    TENSORFLOW / "include/third_party/gpus/cuda/include",
)
LIBRARIES = (
    "cuda.so.1 cudart.so.12 cublas.so.12 cublasLt.so.12 cufft.so.11 cusolver.so.11 cusparse.so.12 cudnn.so.9 "
    "nccl.so.2 nvidia-ml.so.1"
)


def missing() -> list[str]:
    needs = {
        "Linux on x86-64": (platform.system(), platform.machine()) == ("Linux", "x86_64"),
        "gcc": shutil.which("gcc"),
        "nm": shutil.which("nm"),
        "nvidia-cuda-nvcc-cu12": NVCC.exists(),
    }
    return [name for name, found in needs.items() if not found]


def build(folder: Path) -> dict[str, str]:
    """One library stands in for all of NVIDIA's. It has every function that TensorFlow has a stub for."""
    symbols = subprocess.check_output(["nm", "-D", TENSORFLOW / "libtensorflow_framework.so.2"], text=True)
    names = re.findall(
        r" [TW] ((?:cu[A-Z]|cuda[A-Z]|__cuda|cublas|cudnn|cusparse|cufft|nccl|nvml)\w*)", symbols
    )
    (folder / "others.c").write_text(
        "".join(f"__attribute__((weak)) int {name}(void) {{ return 0; }}\n" for name in sorted(set(names)))
    )
    sources = [HERE / "driver.c", HERE / "nccl.c", folder / "others.c"]
    options = ["-w", "-shared", "-fPIC", "-Wl,-Bsymbolic", *(f"-I{path}" for path in HEADERS)]
    subprocess.run(["gcc", *options, *sources, "-o", folder / "libpretend.so"], check=True)
    for name in LIBRARIES.split():
        (folder / f"lib{name}").symlink_to("libpretend.so")
    return {
        "LD_LIBRARY_PATH": str(folder),
        "TF_GPU_ALLOCATOR": "cuda_malloc",  # each buffer then starts as zeros
        # XLA must not time kernels to choose among them, or record them into CUDA graphs.
        "XLA_FLAGS": f"--xla_gpu_cuda_data_dir={NVCC} --xla_gpu_autotune_level=0 "
        "--xla_gpu_enable_triton_gemm=false --xla_gpu_enable_command_buffer=",
    }
