"""A pretend CUDA device: real CPU memory with a tag on it, as strict about mixing as a GPU is.

It finds a tensor that is left on the wrong device. It says nothing of speed, memory or rounding.
"""

import weakref
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CUDA, CPU, aten = torch.device("cuda:0"), torch.device("cpu"), torch.ops.aten
INDEXING = (aten.index.Tensor, aten.index_put_.default, aten._index_put_impl_.default)
TAGGED = weakref.WeakSet()  # of storages, so that views and parameters share their tag
COUNT = {"convolutions": 0}


def there(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage() in TAGGED


def tag(result):
    with torch._C.DisableTorchFunction():
        TAGGED.update(x.untyped_storage() for x in tree_leaves(result) if isinstance(x, Tensor))
    return result


def is_cuda(device):
    return isinstance(device, str | torch.device) and str(device).startswith("cuda")


class Kernels(TorchDispatchMode):
    """Sees every kernel, those of the backward pass too. Results lie where the inputs do."""

    called_there = False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
        result = func(*args, **kwargs or {})
        if not tensors and self.called_there:  # such as the zeros that one_hot makes for itself
            return tag(result)
        if func is aten.copy_.default or not any(map(there, tensors)):
            return result
        host = [x for x in tensors if not there(x) and x.ndim and x.numel()]  # a number may mix
        if func in INDEXING:  # so may indices from the host
            host = [x for x in host if not any(x is index for index in args[1])]
        if host or (func._schema.is_mutable and torch.is_tensor(args[0]) and not there(args[0])):
            raise RuntimeError(f"{func}: expected all tensors on one device, found cuda:0 and cpu")
        COUNT["convolutions"] += func is aten.convolution.default
        return tag(result)


class Names(TorchFunctionMode):
    """Answers for tagged tensors as a GPU's would, and turns a move into a tagged copy."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(func, "__name__", "")
        ours = bool(args) and isinstance(args[0], Tensor) and there(args[0])
        if name == "__get__" and ours:
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False}
            if (attribute := getattr(func.__self__, "__name__", "")) in answers:
                return answers[attribute]
        if name in ("numpy", "__array__") and ours and not kwargs.get("force"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu()")
        if name in ("to", "cuda", "cpu"):
            return self.move(name, ours, *args, **kwargs)
        if name == "__deepcopy__" and ours:
            return tag(func(*args, **kwargs))
        if is_cuda(kwargs.get("device")) and func is not torch._C._nn._parse_to:
            if kwargs.get("generator") is not None:
                raise RuntimeError("expected a 'cuda' generator, but found 'cpu'")
            result = func(*args, **kwargs | {"device": CPU})
            return tag(result.clone() if name == "as_tensor" else result)
        before, inputs = Kernels.called_there, tree_leaves((args, kwargs))
        Kernels.called_there = any(there(x) for x in inputs if isinstance(x, Tensor))
        try:
            return func(*args, **kwargs)
        finally:
            Kernels.called_there = before

    def move(self, name, ours, tensor, *args, **kwargs):
        if args and isinstance(args[0], Tensor):
            args = (CUDA if there(args[0]) else CPU, args[0].dtype, *args[1:])
        copy = kwargs.pop("copy", False)
        device, dtype, _, layout = (
            torch._C._nn._parse_to(*args, **kwargs) if name == "to" else [None] * 4
        )
        wanted = name == "cuda" or (name == "to" and (ours if device is None else is_cuda(device)))
        layout = layout or torch.preserve_format
        result = tensor.to(
            dtype=dtype or tensor.dtype, memory_format=layout, copy=copy or wanted != ours
        )
        if wanted:
            return tag(result)
        TAGGED.discard(result.untyped_storage())
        return result


@contextmanager
def pretend_cuda():
    """Modes belong to a thread. That suffices, since trainings on a GPU use no others."""
    fork_rng, autocast = torch.random.fork_rng, torch.autocast
    replaced = {
        "cuda.is_available": lambda: True,
        "cuda.device_count": lambda: 1,
        "cuda.get_device_name": lambda device=None: "pretend CUDA",
        "cuda.is_bf16_supported": lambda including_emulation=True: True,
        "cuda.is_current_stream_capturing": lambda: False,
        "accelerator.current_accelerator": lambda check_available=False: None,
        "cuda.synchronize": lambda device=None: None,
        "cuda.set_device": lambda device: None,
        "cuda._lazy_init": lambda: None,
        "random.fork_rng": lambda devices=None: fork_rng([]),
        "autocast": lambda kind, *args, **kwargs: autocast("cpu", *args, **kwargs),
    }
    with ExitStack() as stack:
        for name, value in replaced.items():
            stack.enter_context(patch(f"torch.{name}", value))
        stack.enter_context(Names())
        stack.enter_context(Kernels())
        yield COUNT
