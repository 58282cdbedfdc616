"""A stand-in for cupy that runs the real CUDA source on the CPU, and is stricter than cupy.

It refuses to mix host and device arrays, checks each kernel argument against the C signature, and
records every transfer. It shows arithmetic and indexing, not speed or a driver's behaviour.
"""

import ctypes
import functools
import operator
import re
import subprocess
import sys
import tempfile
import types
import weakref
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
from scipy import sparse

from tests.support.torch_gpu import memory_of

# The kernels share nothing between threads, so the threads can run one after another.
HEADER = """
#define __global__ __attribute__((visibility("hidden")))  // libc has an `advance` too
struct Place { unsigned x; };
static Place blockIdx, blockDim, threadIdx;
"""
LAUNCHER = """
extern "C" void launch_{name}(unsigned grid, unsigned block, {parameters}) {{
    blockDim.x = block;
    for (blockIdx.x = 0; blockIdx.x < grid; ++blockIdx.x)
        for (threadIdx.x = 0; threadIdx.x < block; ++threadIdx.x) {name}({names});
}}
"""
C_TYPES = {"Index": np.int64, "int": np.int32, "float": np.float32, "double": np.float64}
transfers = []  # the number of elements in each copy to or from the "GPU"
pinned = []  # the bytes of each buffer on the host that cupy would keep


class Memory:
    """The bytes of the arrays that are alive on the "GPU", and the most that there were."""

    def __init__(self):
        self.sizes, self.peak = {}, 0

    @property
    def used(self):
        return sum(list(self.sizes.values()))

    def note(self, values):
        if values.base is None and id(values) not in self.sizes:
            self.sizes[id(values)] = values.nbytes
            weakref.finalize(values, self.sizes.pop, id(values))
            self.peak = max(self.peak, self.used)


memory = Memory()


def _inside(value):
    if isinstance(value, DeviceArray):
        return value._values
    if isinstance(value, np.ndarray | list):
        raise TypeError("A host array was mixed with device arrays.")
    return tuple(map(_inside, value)) if isinstance(value, tuple) else value


def _on_device(function):
    def call(*arguments, **options):
        result = function(*_inside(arguments), **options)
        return tuple(map(DeviceArray, result)) if type(result) is tuple else DeviceArray(result)

    return call


class DeviceArray:
    __array_ufunc__ = None

    def __init__(self, values):
        self._values = np.asarray(values)
        memory.note(self._values)

    def __array__(self, *arguments, **options):
        raise TypeError("A device array was used as a host array.")

    def __setitem__(self, key, value):
        self._values[_inside(key)] = _inside(value)

    def __len__(self):
        return len(self._values)

    def __int__(self):
        return int(self._values)

    def __getattr__(self, name):
        if name in ("shape", "dtype", "nbytes", "ndim", "__dlpack__", "__dlpack_device__"):
            return getattr(self._values, name)
        if name in ("astype", "copy", "searchsorted", "sum", "take"):
            return _on_device(getattr(self._values, name))
        if name == "T":
            return DeviceArray(self._values.T)
        raise AttributeError(name)

    def get(self):
        transfers.append(self._values.size)
        return self._values.copy()

    def set(self, values):
        if (type(values), values.dtype, values.shape) != (np.ndarray, self.dtype, self.shape):
            raise TypeError("`set` takes a host array of the same type and shape.")
        transfers.append(values.size)
        self._values[...] = values


_ARITHMETIC = "add", "sub", "mul", "matmul", "iadd", "isub", "imul", "abs"
for _name in ("getitem", *_ARITHMETIC, "and", "or", "ge", "gt", "lt"):
    setattr(DeviceArray, f"__{_name}__", _on_device(getattr(operator, f"__{_name}__")))


def asarray(values):
    if isinstance(values, DeviceArray):
        return values
    transfers.append(values.size)
    pinned.append(values.nbytes)
    return DeviceArray(values.copy())


class CsrMatrix:
    """cupyx's `csr_matrix`, as far as it is used."""

    def __init__(self, arrays, shape=None, dtype=None, copy=False):
        if shape is None:  # `arrays` is the shape of a matrix with no entry
            empty = sparse.csr_array(arrays, dtype=dtype)
            shape, arrays = arrays, map(DeviceArray, (empty.data, empty.indices, empty.indptr))
        self.data, self.indices, self.indptr = (part.copy() if copy else part for part in arrays)
        weights, columns, starts = _inside((self.data, self.indices, self.indptr))
        if columns.dtype != np.int32 or starts.dtype != np.int32:
            raise TypeError("cupy's sparse indices are int32.")
        self._matrix = sparse.csr_array((weights, columns, starts), shape)

    @classmethod
    def _of(cls, matrix):
        return cls(map(DeviceArray, (matrix.data, matrix.indices, matrix.indptr)), matrix.shape)

    @property
    def _sorted(self):
        if not self._matrix.has_canonical_format:
            raise ValueError("cuSPARSE wants sorted columns.")
        return self._matrix

    @property
    def T(self):
        return types.SimpleNamespace(tocsr=lambda: self._of(self._matrix.T.tocsr()))

    def sort_indices(self):
        self._matrix.sort_indices()

    def maximum(self, other):
        return self._of(self._sorted.maximum(other._sorted))

    def minimum(self, other):
        return self._of(self._sorted.minimum(other._sorted))

    def __add__(self, other):
        return self._of(self._sorted + other._sorted)

    def __matmul__(self, x):
        return DeviceArray(np.asfortranarray(self._sorted @ _inside(x)))

    def get(self):
        arrays = self.data.get(), self.indices.get(), self.indptr.get()
        return sparse.csr_matrix(arrays, self._matrix.shape)


def signatures(code):
    """Each kernel's parameters, as C declares them."""
    shared = re.search(r"void name\((.*), __VA_ARGS__", code)[1]
    kernels = re.findall(r"^KERNEL\((\w+), (.*?)\) \{", code, re.S | re.M)
    return {name: [part.strip() for part in f"{shared}, {own}".split(",")] for name, own in kernels}


@functools.cache
def _compiled(code):
    launchers = [
        LAUNCHER.format(
            name=name, parameters=", ".join(parts), names=", ".join(p.split()[-1] for p in parts)
        )
        for name, parts in signatures(code).items()
    ]
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(folder, "passes.cpp"), Path(folder, "passes.so")
        source.write_text(HEADER + code + "".join(launchers))
        subprocess.run(["g++", "-O1", "-shared", "-fPIC", source, "-o", library], check=True)
        return ctypes.CDLL(str(library)), signatures(code)


def _as_c(value, parameter):
    dtype = C_TYPES[parameter.removeprefix("const ").split()[0].rstrip("*")]
    if "*" not in parameter:
        if type(value) is not dtype:
            raise TypeError(f"{parameter} was given {value!r}.")
        return np.ctypeslib.as_ctypes_type(dtype)(value)
    if not isinstance(value, DeviceArray) or value.dtype != dtype:
        raise TypeError(f"{parameter} needs a device array of {dtype.__name__}.")
    if not value._values.flags.c_contiguous:
        raise TypeError(f"{parameter} needs a C-ordered array.")
    return ctypes.c_void_p(value._values.ctypes.data)


class RawModule:
    def __init__(self, code, options):
        self._library, self._signatures = _compiled(code)

    def get_function(self, name):
        def launch(grid, block, arguments):
            if grid[0] < 1 or not 1 <= block[0] <= 1024:
                raise ValueError("CUDA refuses this launch.")
            values = [_as_c(*pair) for pair in zip(arguments, self._signatures[name], strict=True)]
            getattr(self._library, f"launch_{name}")(grid[0], block[0], *values)

        return launch


@contextmanager
def pretend_gpu(free_bytes=1 << 34, exclusive=False):
    """Within this, `device="cuda"` works. Yields the list of transfers."""
    space, held_before = types.SimpleNamespace, memory.used
    runtime = space(
        memGetInfo=lambda: (free_bytes - memory.used + held_before, free_bytes),
        getDevice=lambda: 0,
        cudaDevAttrComputeMode=20,
        deviceGetAttribute=lambda attribute, gpu: {20: 3 * exclusive}[attribute],
    )
    cupy = space(
        RawModule=RawModule,
        asarray=asarray,
        empty=lambda shape, dtype: DeviceArray(np.full(shape, 2**30, dtype)),  # never zeros
        cuda=space(
            runtime=runtime,
            get_current_stream=lambda: space(synchronize=lambda: None),
            Device=lambda gpu: space(use=lambda: None),
        ),
        get_default_pinned_memory_pool=lambda: space(free_all_blocks=pinned.clear),
        get_default_memory_pool=lambda: space(free_bytes=lambda: 0, free_all_blocks=lambda: None),
        from_dlpack=lambda tensor: DeviceArray(memory_of(tensor)),
        **{
            name: _on_device(getattr(np, name))
            for name in ("zeros", "asfortranarray", "unique", "bincount")
        },
    )
    cupyx = space(scipy=space(sparse=space(csr_matrix=CsrMatrix)))
    modules = {
        "cupy": cupy,
        "cupyx": cupyx,
        "cupyx.scipy": cupyx.scipy,
        "cupyx.scipy.sparse": cupyx.scipy.sparse,
    }
    # Not patch.dict, which would also forget every module imported in the meantime.
    real = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    transfers.clear()
    pinned.clear()
    try:
        with mock.patch("mdrl_scale.backend.device.why_no_cuda", return_value=None):
            yield transfers
    finally:
        for name in modules:
            del sys.modules[name]
        sys.modules.update(real)
