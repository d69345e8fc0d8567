"""Split a message into chunks of bounded size, since Spark Connect cannot return a cell of over 128 MB."""

import struct
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator

CHUNK_BYTES = 4 << 20
_HEADER = struct.Struct("<16sII")  # message id, chunk index, chunk count


def split_message(message: bytes) -> Iterator[bytes]:
    message_id = uuid.uuid4().bytes
    offsets = range(0, max(len(message), 1), CHUNK_BYTES)
    for index, offset in enumerate(offsets):
        yield _HEADER.pack(message_id, index, len(offsets)) + message[offset : offset + CHUNK_BYTES]


def join_messages(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield each message when its last chunk arrives. A shuffle may reorder and interleave the chunks."""
    pending: defaultdict[bytes, dict[int, memoryview]] = defaultdict(dict)
    for chunk in chunks:
        message_id, index, chunk_count = _HEADER.unpack_from(chunk)
        pending[message_id][index] = memoryview(chunk)[_HEADER.size :]
        if len(pending[message_id]) == chunk_count:
            yield b"".join(payload for _, payload in sorted(pending.pop(message_id).items()))
    assert not pending, f"Chunks of {len(pending)} messages are missing."
