"""Damaging bytes in the ways that break parsers."""

import struct

EDGES = 0, 1, 2, 3, 0x7F, 0x80, 0xFF, 0x100, 0x7FFF, 0xFFFF, 0x10000, 2**31 - 1, 2**31, 2**32 - 1
TOKENS = (
    *(b"\xfe\xff\0\xe0", b"\xfe\xff\x0d\xe0", b"\xfe\xff\xdd\xe0", b"\xe0\x7f\x10\0"),
    *(b"SQ", b"UN", b"OB", b"US", b"FD", b"DS", b"PN", b"UT", b"AT"),
    *(b"\xff\xd8", b"\xff\xd9", b"\xff\xda", b"\xff\xc0", b"\xff\xc3", b"\xff\x4f\xff\x51"),
    *(b"\\", b"^", b"=", b"\x1b$B", b"\0", b"-1", b"nan", b"1e999", b"../", b'"', b"\n", b","),
)


def mutated(random, data, within=None):
    """One to six changes, half of them early on, where the headers are."""
    data = bytearray(data)
    for _ in range(random.choice((1, 1, 1, 2, 3, 6))):
        end = min(len(data), within or len(data), random.choice((1000, 10**9)))
        at, length = random.randint(0, end), random.choice((1, 2, 4, 8, 32))
        match random.randrange(12):
            case 0 | 1:
                data[at : at + 1] = bytes(
                    [byte ^ 1 << random.randrange(8) for byte in data[at:][:1]]
                )
            case 2 | 3:
                data[at : at + length] = random.randbytes(length)
            case 4 | 5 | 6:
                edge = struct.pack("<I", random.choice(EDGES))[: random.choice((1, 2, 4))]
                data[at : at + len(edge)] = edge[:: random.choice((1, -1))]
            case 7 | 8:
                token = random.choice(TOKENS)
                data[at : at + len(token)] = token
            case 9:
                del data[at : at + length]
            case 10:
                data[at:at] = data[at : at + length] * random.choice((1, 2, 50, 2000))
            case 11:
                del data[at:]
    return bytes(data)
