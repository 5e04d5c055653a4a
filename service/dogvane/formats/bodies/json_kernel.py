"""The kernel that reads JSON samples into cells.

It numbers the paths that it meets, as nodes of a tree, and leaves their names to its caller. A
label or a member of a set is a node too, since few of them differ. Most events have their keys in
one order, so each node remembers which came after it, and that one is tried first.

Any value but a plain ASCII string, an easy number, true, false or null is copied out unread.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import extending
from numpy.typing import NDArray

from dogvane.formats.bodies.decimals import Bytes, byte_at, number_at
from dogvane.jit.compiler import inline, kernel, part, unsigned, widened
from dogvane.samples.nested import DEEPEST, LONGEST_LIST

Int32s = NDArray[np.int32]

SAMPLE, FEATURES, LABEL, WEIGHT, ID = range(5)
PADDING = bytes(8) + b'"features""label""weight""id"' + bytes(8)
"""Appended to the body. It ends every loop, and spells the keys of the nodes named above."""
# The columns of a node. The parent of a label or a member is ~node. An item of a list has no token,
# and its length is ~position.
PARENT, START, LENGTH, NEXT, ROW, USED = range(6)
# The columns of a row. Its width is that of its list of features, or −1 for an object. The
# last two say where its features stand in the body.
FIRST_CELL, WIDTH, LABEL_NODE, FEATURES_START, FEATURES_END = range(5)

_MOST_PROBES = 64
_QUOTE, _BACKSLASH, _COLON, _COMMA, _BRACE, _BRACKET = b'"\\:,{['
_TRUE, _NULL, _FALSE = (int.from_bytes(word, "little") for word in (b"true", b"null", b"false"))
_PLAIN = np.array([32 <= byte < 128 and byte not in (_QUOTE, _BACKSLASH) for byte in range(256)])
"""Whether a byte in a string stands for itself."""
_WORDY = np.array([bytes([byte]).isalnum() or byte in b"+-." for byte in range(256)])
_SPACE = np.array([byte in b" \t\r\n" for byte in range(256)])
_numba: Any = extending


class Buffers(NamedTuple):
    nodes: Int32s
    places: Int32s
    """Open addressing: a node, or 0. Its first entry is the number of nodes."""
    rows: Int32s
    node: Int32s
    number: NDArray[np.float64]
    string: Int32s
    text: Bytes
    offsets: Int32s
    unread: Bytes
    """Values, each with a comma after it."""
    owners: Int32s
    """For each of those its cell, or ~(2 * row) for a weight, or ~(2 * row + 1) for an id."""
    stack: Int32s


@_numba.intrinsic  # type: ignore[untyped-decorator]
def _eight(_: Any, data: Any, at: Any) -> Any:
    """The eight bytes at any place, the first of them lowest."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.gep(context.make_array(data)(context, builder, values[0]).data, values[1:])
        return builder.load(builder.bitcast(first, ir.IntType(64).as_pointer()), align=1)

    return _numba.types.int64(data, _numba.types.int64), lower


@inline
def _past_space(data: Bytes, at: int) -> int:
    while _SPACE[data[unsigned(at)]]:
        at += 1
    return at


@inline
def _same(data: Bytes, here: int, there: int, length: int) -> bool:
    while length > 8:
        if _eight(data, here) != _eight(data, there):
            return False
        here, there, length = here + 8, there + 8, length - 8
    return length <= 0 or bool((_eight(data, here) ^ _eight(data, there)) << 64 - 8 * length == 0)


@part
def _token_end(data: Bytes, at: int) -> int:
    """Where a string, a number or a word ends. Whether it is valid is for the library to say."""
    if byte_at(data, at) != _QUOTE:
        while _WORDY[data[at]]:
            at += 1
        return at
    at += 1
    while byte_at(data, at) != _QUOTE and byte_at(data, at):
        at += 1 + (byte_at(data, at) == _BACKSLASH)
    return at + 1


@part
def _node_of(data: Bytes, nodes: Int32s, places: Int32s, parent: int, at: int, length: int) -> int:
    """Buffers or added. 0 if there is no room, or if the names were chosen to collide."""
    key = parent * 1_000_003 + length
    for place in range(at, at + length):
        key = (key ^ byte_at(data, place)) * 0x100000001B3
    key = key * 0x2545F4914F6CDD1D >> 32
    for probe in range(_MOST_PROBES):
        place = 1 + (key + probe & len(places) - 2)
        node = widened(places[place])
        if node == 0:
            node = widened(places[0])
            if node == len(nodes):
                return 0
            places[0], places[place] = node + 1, node
            nodes[node, PARENT], nodes[node, START], nodes[node, LENGTH] = parent, at, length
            nodes[node, NEXT], nodes[node, ROW], nodes[node, USED] = node, -1, 0
        alike = nodes[node, PARENT] == parent and nodes[node, LENGTH] == length
        if alike and _same(data, at, widened(nodes[node, START]), length):
            return node
    return 0


@kernel
def scan(data: Bytes, at: int, lines: bool, found: Buffers) -> tuple[int, int, int, int]:
    """Fill `found`. Counts rows (0 if it gave up), strings, unread values and their bytes."""
    nodes, places, rows, stack = found.nodes, found.places, found.rows, found.stack
    size, places[0] = len(data) - len(PADDING), 1
    row = cells = strings = letters = unread = unread_bytes = depth = last = widened(0)
    start = size + 8
    for _ in range(ID):
        end = _token_end(data, start)
        last, start = _node_of(data, nodes, places, row, start, end - start), end
    # Within a list `position` counts its items. Within an object it is −1.
    parent, position, rows[0, FIRST_CELL], found.offsets[0] = row, row - 1, 0, 0
    while True:
        at, node, given_up = _past_space(data, at), widened(SAMPLE), (0, 0, 0, 0)
        first = byte_at(data, at)
        member = position >= 0 and parent != FEATURES and first == _QUOTE
        if depth:
            owner, node = ~parent if member else parent, widened(nodes[unsigned(last), NEXT])
            length, named = widened(nodes[unsigned(node), LENGTH]), position < 0 or member
            if named and first != _QUOTE:
                return given_up
            if nodes[unsigned(node), PARENT] != owner or not (
                length > 0 and _same(data, at, widened(nodes[unsigned(node), START]), length)
                if named
                else length == ~position
            ):
                length = _token_end(data, at) - at if named else ~position
                node = nodes[last, NEXT] = _node_of(data, nodes, places, owner, at, length)
            twice = nodes[unsigned(node), ROW] == row and not member
            if node == 0 or twice or (depth == 1 and node > ID):
                return given_up
            last, nodes[unsigned(node), ROW], at = node, row, at + max(length, 0)
            if position < 0:
                at = _past_space(data, at)
                if byte_at(data, at) != _COLON:
                    return given_up
                at = _past_space(data, at + 1)
                first = byte_at(data, at)
        else:
            rows[row, LABEL_NODE] = 0
            if first != _BRACE:
                return given_up

        if first | 32 == _BRACE:
            if LABEL <= node <= ID or depth > DEEPEST or (parent == FEATURES and position >= 0):
                return given_up
            if node == FEATURES:
                rows[row, FEATURES_START] = at
            stack[depth, 0], stack[depth, 1], depth = parent, position, depth + 1
            parent, position, at = node, 0 if first == _BRACKET else -1, _past_space(data, at + 1)
            if byte_at(data, at) != first + 2:
                continue
            if node == FEATURES and position == 0:
                return given_up
        elif node == FEATURES:
            return given_up
        elif node == LABEL:
            end = _token_end(data, at)
            rows[row, LABEL_NODE], at = _node_of(data, nodes, places, ~node, at, end - at), end
            if not rows[row, LABEL_NODE]:
                return given_up
        else:
            value, string, end, read, kept = np.nan, -1, at, node > ID, node > ID
            if member or not read:
                pass
            elif first == _QUOTE:
                end, written = at + 1, letters
                while _PLAIN[data[unsigned(end)]]:
                    found.text[unsigned(written)] = data[unsigned(end)]
                    end, written = end + 1, written + 1
                read, end = byte_at(data, end) == _QUOTE, end + 1
                if read:
                    string, strings, letters = strings, strings + 1, written
                    found.offsets[unsigned(strings)] = letters
            elif first < _COLON:
                value, end = number_at(data, at)
                read = (value == value) & (unsigned(byte_at(data, end) - 48) > 9)
            elif _eight(data, at) & 0xFFFFFFFF == _NULL:
                end, kept = at + 4, position < 0 or parent == FEATURES
            elif _eight(data, at) & 0xFFFFFFFF == _TRUE:
                value, end = 1.0, at + 4
            elif _eight(data, at) & 0xFFFFFFFFFF == _FALSE:
                value, end = 0.0, at + 5
            else:
                return given_up
            if not read:
                end = _token_end(data, at)
                if end == at:
                    return given_up
                for place in range(at, end + 1):
                    found.unread[unread_bytes] = byte_at(data, place) if place < end else _COMMA
                    unread_bytes += 1
                found.owners[unread] = cells if kept else ~(2 * row + node - WEIGHT)
                unread += 1
            cell, at = unsigned(cells), end
            found.node[cell], found.number[cell], found.string[cell] = node, value, string
            nodes[unsigned(node), USED] |= kept
            cells += kept

        at = _past_space(data, at)
        while depth and byte_at(data, at) != _COMMA:
            if byte_at(data, at) != (_BRACE if position < 0 else _BRACKET) + 2:
                return given_up
            if parent == FEATURES:
                rows[row, WIDTH], rows[row, FEATURES_END] = position + (position >= 0), at + 1
            depth, at = depth - 1, _past_space(data, at + 1)
            parent, position = widened(stack[depth, 0]), widened(stack[depth, 1])
        if depth:
            position, at = position + (position >= 0), at + 1
            if position >= LONGEST_LIST and parent != FEATURES:
                return given_up
            continue
        if nodes[FEATURES, ROW] != row:
            return given_up
        row += 1
        rows[row, FIRST_CELL] = cells
        if not lines and byte_at(data, at) == _COMMA:
            at += 1
        elif not lines or at == size:
            closed = lines or (
                byte_at(data, at) == _BRACKET + 2 and _past_space(data, at + 1) == size
            )
            return row * closed, strings, unread, unread_bytes


@kernel
def gather(
    order: Int32s,
    found: Buffers,
    meanings: Int32s,
    field: Int32s,
    number: NDArray[np.float64],
    string: Int32s,
) -> bool:
    """Write the cells in this order, and say whether all are numbers.

    `meanings` has for each node its field, and its string if it is a member of a set, or else −1.
    """
    numbers = True
    for at in range(len(order)):
        cell = unsigned(order[at])
        node, value = unsigned(found.node[cell]), found.number[cell]
        field[at], number[at] = meanings[node, 0], value
        string[at] = max(found.string[cell], meanings[node, 1])
        numbers &= value == value
    return numbers
