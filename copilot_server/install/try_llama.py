"""Prints the GPUs on which the importable llama.cpp really computes. A build that lacks a card's kernels crashes here.

It multiplies two matrices on the processor and on each GPU, which needs no model.
"""

import ctypes
import sys
from ctypes import c_bool, c_int64, c_size_t, c_void_p

from copilot_server.machine.llama_devices import devices, ggml

SIZE, FLOAT32, CPU = 64, 0, 0


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


def pointer(name: str, *arguments: object) -> c_void_p:
    return c_void_p(ggml(name, c_void_p, *arguments))


def computes(device: c_void_p) -> bool:
    backend, context = pointer("backend_dev_init", device, None), pointer("init", InitParams(2**24, None, True))
    matrix = pointer("new_tensor_2d", context, FLOAT32, c_int64(SIZE), c_int64(SIZE))
    product, graph = pointer("mul_mat", context, matrix, pointer("sqr", context, matrix)), pointer("new_graph", context)
    ggml("build_forward_expand", None, graph, product)
    pointer("backend_alloc_ctx_tensors", context, backend)
    values = (ctypes.c_float * SIZE**2)(*[2] * SIZE**2)
    extent = c_size_t(0), c_size_t(ctypes.sizeof(values))
    ggml("backend_tensor_set", None, matrix, values, *extent)
    ggml("backend_graph_compute", None, backend, graph)
    ggml("backend_tensor_get", None, product, values, *extent)
    return set(values) == {8 * SIZE}


if __name__ == "__main__":
    if not computes(pointer("backend_dev_by_type", CPU)):
        sys.exit("it computes wrongly on the processor")
    print(" and the ".join(device.gpu.name for device in devices() if computes(c_void_p(device.handle))))
