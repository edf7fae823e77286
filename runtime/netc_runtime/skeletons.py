"""An ONNX file's graph without its large weights, which are left unread.

Protobuf's parsers copy every field. So this steps over the fields that lead from the model to the
bytes of each weight, and leaves all the others as they are.
"""

import mmap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

LARGE_BYTES = 1 << 16  # smaller ones may be shapes, which shape inference has to read
ALIGNMENT = 64  # of the tensors that ONNX Runtime makes itself, so its kernels may count on it

# The numbers of fields in onnx.proto.
_TO_WEIGHTS = (7, 5, 9)  # ModelProto.graph, GraphProto.initializer, TensorProto.raw_data
_EXTERNAL_DATA, _KEY, _VALUE = 13, 1, 2
_IS_EXTERNAL = bytes([14 << 3, 1])  # TensorProto.data_location
_VARINT, _SIZED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}

# From a weight's place and size to the fields that stand for its bytes; None keeps them.
type Substitute = Callable[[int, int], bytes | None]


def field_header(number: int, size: int) -> bytes:
    """What comes before a field of `size` bytes: its tag, and the size as a varint."""
    header = bytearray([number << 3 | _SIZED])
    while size >= 0x80:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*header, size])


def _field(number: int, content: bytes) -> bytes:
    return field_header(number, len(content)) + content


def _varint(file: mmap.mmap, start: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = 0
    for index, byte in enumerate(file[start : start + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, start + index + 1
    raise ValueError("a number has no end")


def _fields(file: mmap.mmap, start: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Each field of a message: its number, and where it starts, its content starts and it ends."""
    while start < end:
        tag, content = _varint(file, start)
        if (kind := tag & 7) == _SIZED:
            size, content = _varint(file, content)
            stop = content + size
        elif kind == _VARINT:
            stop = _varint(file, content)[1]
        else:
            stop = content + _FIXED_BYTES.get(kind, end)
        if stop > end or tag < 8:
            raise ValueError("this is no field")
        yield tag >> 3, start, content, stop
        start = stop


def _pieces(
    file: mmap.mmap, start: int, end: int, route: Sequence[int], substitute: Substitute
) -> Iterator[bytes]:
    for number, first, content, stop in _fields(file, start, end):
        if number != route[0] or stop - content < LARGE_BYTES:
            yield file[first:stop]
        elif route[1:]:
            yield _field(number, b"".join(_pieces(file, content, stop, route[1:], substitute)))
        else:
            fields = substitute(content, stop - content)
            yield file[first:stop] if fields is None else fields


def _skeleton(path: Path, substitute: Substitute) -> bytes:
    with path.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as file:
        return b"".join(_pieces(file, 0, len(file), _TO_WEIGHTS, substitute))


def without_weights(path: Path) -> bytes:
    """They keep their names, types and shapes. A file that is no protobuf raises ValueError."""
    return _skeleton(path, lambda place, size: b"")


def with_mapped_weights(path: Path) -> bytes | Path:
    """Each is external data in the file itself, which ONNX Runtime maps and need not copy.

    Where that cannot be done or would not pay, this gives the path back.
    """
    spare = path.stat().st_size // 8  # for those that are not aligned, and so are copied twice

    def reference(place: int, size: int) -> bytes | None:
        nonlocal spare
        if place % ALIGNMENT:
            if (spare := spare - size) < 0:
                raise ValueError("another program wrote the file, or an earlier netc")
            return None
        entries = {"location": path.name, "offset": str(place), "length": str(size)}
        pairs = (_field(_KEY, k.encode()) + _field(_VALUE, v.encode()) for k, v in entries.items())
        return b"".join(_field(_EXTERNAL_DATA, pair) for pair in pairs) + _IS_EXTERNAL

    if path.is_symlink():  # ONNX Runtime refuses external data that lies in another folder
        return path
    try:
        return _skeleton(path, reference)
    except ValueError:
        return path
