"""through_ctypes.py LIBRARY_FOLDER ENTRY: squares a tensor with a ggml that is loaded with RTLD_LOCAL."""

import ctypes
import sys
from ctypes import c_bool, c_float, c_size_t, c_void_p


class InitParams(ctypes.Structure):
    _fields_ = [("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool)]


library = ctypes.CDLL(f"{sys.argv[1]}/libggml-cpu.so", mode=ctypes.RTLD_LOCAL)


def call(name, *arguments):
    function = getattr(library, name)
    function.restype = c_void_p
    return c_void_p(function(*arguments))


context = call("ggml_init", InitParams(1 << 20, None, False))
result = call("ggml_sqr", context, call("ggml_arange", context, c_float(0), c_float(8), c_float(1)))
graph = call("ggml_new_graph", context)
call("ggml_build_forward_expand", graph, result)
if sys.argv[2] == "ggml_graph_compute_with_ctx":
    call(sys.argv[2], context, graph, 1)
else:
    call(sys.argv[2], call("ggml_backend_cpu_init"), graph)
print(ctypes.cast(call("ggml_get_data", result), ctypes.POINTER(c_float))[7])
