"""The little-endian primitives that TVM's binary files are made of."""

import struct
from collections.abc import Callable, Iterable
from typing import TypeVar

from dlr_compile._errors import CompileError

T = TypeVar("T")
# A part of a file. A view spares a copy of the weights.
Piece = bytes | memoryview
U64_MASK = 2**64 - 1


class Reader:
    """A cursor over the bytes of the file called `name`."""

    def __init__(self, data: Piece, name: str) -> None:
        self._data = memoryview(data)
        self._name = name
        self._position = 0

    def error(self, expected: str, found: object) -> CompileError:
        return CompileError(f"{self._name}: expected {expected} at {self._position}, found {found}")

    def take(self, count: int) -> bytes:
        return bytes(self.view(count))

    def view(self, count: int) -> memoryview:
        remaining = len(self._data) - self._position
        if not 0 <= count <= remaining:
            raise self.error(f"{count} bytes", remaining)
        self._position += count
        return self._data[self._position - count : self._position]

    def i32(self) -> int:
        return int.from_bytes(self.take(4), "little", signed=True)

    def i64(self) -> int:
        return int.from_bytes(self.take(8), "little", signed=True)

    def blob(self) -> bytes:
        return self.take(self.i64())

    def text(self) -> str:
        return self.blob().decode()

    def vector(self, item: Callable[[], T]) -> list[T]:
        return [item() for _ in range(self.i64())]

    def finish(self) -> None:
        if self._position != len(self._data):
            raise self.error("the end", f"{len(self._data) - self._position} more bytes")


def i32(value: int) -> bytes:
    return struct.pack("<i", value)


def u64(value: int) -> bytes:
    return struct.pack("<Q", value & U64_MASK)


def blob(value: bytes) -> bytes:
    return u64(len(value)) + value


def text(value: str) -> bytes:
    return blob(value.encode())


def vector(item: Callable[[T], bytes], values: Iterable[T]) -> bytes:
    encoded = [item(value) for value in values]
    return b"".join([u64(len(encoded)), *encoded])
