"""Weight matrices as integer codes and scales, for `packed.safetensors` and the int8 graphs.

A matrix is (outputs, inputs), as torch holds it, with a scale for each row.
"""

import numpy as np

PACKED_FILE = "packed.safetensors"

# Without VNNI, x86 sums two u8·s8 products in 16 bits: 2·255·64 fits and 2·255·127 saturates.
# The limit holds on every CPU, because a model is often served on another than it was made on.
WEIGHT_LIMIT = 64
BYTE_LIMIT = 127

_SHIFTS = np.array([0, 2, 4, 6], np.uint8)
# The four weights that a byte stands for, lowest bits first. The code 3 is never written.
TRITS_OF_BYTE = ((np.arange(256)[:, None] >> _SHIFTS & 3) - 1).astype(np.int8)


def to_int8(matrix: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Codes from -limit to limit, and scales (outputs, 1)."""
    scale = np.abs(matrix).max(1, keepdims=True).clip(min=1e-12) / np.float32(limit)
    return np.round(matrix / scale).astype(np.int8), scale


def to_two_bits(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Bytes (outputs, inputs / 4) and scales, if each row holds only -a, 0 and a."""
    size = np.abs(matrix)
    scale = size.max(1, keepdims=True)
    if matrix.shape[1] % 4 or not ((size == scale) | (size == 0)).all():
        return None
    codes = (np.sign(matrix) + 1).astype(np.uint8).reshape(len(matrix), -1, 4)
    return (codes << _SHIFTS).sum(-1, dtype=np.uint8), scale


def pack(weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Store each matrix that loses nothing by it as <name>:2bit or :8bit, with <name>:scale."""
    packed = {}
    for name, weight in weights.items():
        if weight.ndim == 2 and (two_bits := to_two_bits(weight)):
            packed[f"{name}:2bit"], packed[f"{name}:scale"] = two_bits
        elif weight.ndim == 2 and np.array_equal(
            np.multiply(*to_int8(weight, WEIGHT_LIMIT)), weight
        ):
            codes, packed[f"{name}:scale"] = to_int8(weight, WEIGHT_LIMIT)
            packed[f"{name}:8bit"] = np.ascontiguousarray(codes.T)  # as the graphs read it
        else:
            packed[name] = weight
    return packed


def unpack(packed: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Undo `pack`."""
    weights = {}
    for key, array in packed.items():
        name, _, form = key.partition(":")
        if form == "2bit":
            weights[name] = TRITS_OF_BYTE[array].reshape(len(array), -1) * packed[f"{name}:scale"]
        elif form == "8bit":
            weights[name] = array.T * packed[f"{name}:scale"]
        elif not form:
            weights[name] = array
    return weights
