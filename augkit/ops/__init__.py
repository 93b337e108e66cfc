"""The 16 ops as data, the plan of random draws, and the pixel kernels that carry a plan out.

Reading order: `scales` (level -> magnitude), `catalog` and `steps` (magnitude -> a row of
numbers), `plan` (a random row for each image and step), `batched` (rows -> pixels), `transform`.
"""

from augkit.ops.catalog import OPS, PAPER_OPS, TORCHVISION_OPS, Op, op_name, register_op
from augkit.ops.transform import Augment, apply_op

__all__ = [
    "OPS",
    "PAPER_OPS",
    "TORCHVISION_OPS",
    "Augment",
    "Op",
    "apply_op",
    "op_name",
    "register_op",
]
