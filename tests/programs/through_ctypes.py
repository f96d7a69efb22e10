"""through_ctypes.py ENTRY LIBRARY_FOLDER...: squares a tensor with each ggml, which it loads with RTLD_LOCAL."""

import ctypes
import sys
from ctypes import c_bool, c_float, c_size_t, c_void_p


class InitParams(ctypes.Structure):
    _fields_ = [("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool)]


def square(library, entry):
    def call(name, *arguments):
        function = getattr(library, name)
        function.restype = c_void_p
        return c_void_p(function(*arguments))

    context = call("ggml_init", InitParams(1 << 20, None, False))
    result = call("ggml_sqr", context, call("ggml_arange", context, c_float(0), c_float(8), c_float(1)))
    graph = call("ggml_new_graph", context)
    call("ggml_build_forward_expand", graph, result)
    if entry == "ggml_graph_compute_with_ctx":
        call(entry, context, graph, 1)
    else:
        call(entry, call("ggml_backend_cpu_init"), graph)
    return ctypes.cast(call("ggml_get_data", result), ctypes.POINTER(c_float))[7]


for folder in sys.argv[2:]:
    print(square(ctypes.CDLL(f"{folder}/libggml-cpu.so", mode=ctypes.RTLD_LOCAL), sys.argv[1]))
