"""Where `random`, NumPy and torch keep the words of their Mersenne Twisters, so that these can be copied in and out.

No library promises its layout. So each is first checked on a generator of our own against what the public functions
say, and where it is not as expected the answer is None, and the public functions are used.
"""

import contextlib
import ctypes
import random
import struct
from typing import Any, NamedTuple

import numpy as np

STATE_BYTES = 625 * 4  # the words and the position among them
NORMAL_BYTES = 16  # whether NumPy holds a normal number back, and the number
_SEED = 0x1234_5678_9ABC_DEF1
_UNKNOWN = AttributeError, TypeError, ValueError


def memory_at(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B")


def _memory_of(thing: object) -> bytes:
    return ctypes.string_at(id(thing), type(thing).__basicsize__)


def of_random(generator: random.Random) -> int | None:
    """The address of the position, which the words follow."""
    probe = random.Random(_SEED)
    probe.random()
    *words, position = probe.getstate()[1]
    with contextlib.suppress(*_UNKNOWN):
        offset = _memory_of(probe).index(struct.pack("625I", position, *words))
        return id(generator) + offset if type(generator) is random.Random else None
    return None


class NumPyTwister(NamedTuple):
    words: int  # the position follows them
    normal: int
    pointer: int  # to the words, for as long as the generator has these bits
    bits: object  # which own the words


def of_numpy(generator: Any) -> NumPyTwister | None:
    probe: Any = np.random.RandomState(1)
    probe.standard_normal()
    _, words, position, held, normal = probe.get_state()
    with contextlib.suppress(*_UNKNOWN):
        bits, probed = generator._bit_generator, probe._bit_generator.ctypes.state_address
        if type(generator) is not np.random.RandomState or type(bits) is not np.random.MT19937:
            return None
        if ctypes.string_at(probed, STATE_BYTES) != struct.pack("624Ii", *words, position):
            return None
        to_normal = _memory_of(probe).index(struct.pack("id", held, normal))
        to_pointer = _memory_of(probe).index(struct.pack("P", probed))
        return NumPyTwister(bits.ctypes.state_address, id(generator) + to_normal, id(generator) + to_pointer, bits)
    return None


class TorchTwister(NamedTuple):
    words: int  # the word before them is 0 until one is drawn
    seed: int


def of_torch(generator: Any) -> TorchTwister | None:
    words = [_SEED & 0xFFFFFFFF]
    for index in range(1, 624):
        words.append((1812433253 * (words[-1] ^ words[-1] >> 30) + index) & 0xFFFFFFFF)
    with contextlib.suppress(*_UNKNOWN):
        probe = type(generator)()
        probe.manual_seed(_SEED)
        to_seed = ctypes.string_at(probe._cdata, 256).index(struct.pack("Qi?", _SEED, 1, True))
        if ctypes.string_at(probe._cdata + to_seed + 16, STATE_BYTES) == struct.pack("625I", 0, *words):
            return TorchTwister(generator._cdata + to_seed + 20, generator._cdata + to_seed)
    return None
