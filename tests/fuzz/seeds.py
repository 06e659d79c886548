"""Usage: seeds.py FOLDER. Writes each target's seeds to FOLDER/TARGET/.

An input that once found a fault belongs here too.
"""

import gzip
import sys
from pathlib import Path
from struct import pack, pack_into


def words(*numbers):
    return pack(f"={len(numbers)}Q", *numbers)


def frame_tables(instructions, augmentation=b"zR", data=b"\x1b"):
    """An index, a CIE and one FDE, for 0x100 bytes of code that lie 0x1000 after the index."""
    cie = pack("=IB", 0, 1) + augmentation + bytes([0, 1, 0x78, 16, len(data)]) + data
    cie += bytes.fromhex("0c0708 9001")  # the CFA is sp + 8, with the return address below it
    index_size = 20
    fde_at = index_size + 4 + len(cie)
    fde = pack("=IiIB", len(cie) + 8, 0x1000 - fde_at - 8, 0x100, 0) + bytes.fromhex(instructions)
    index = bytes.fromhex("011b033b") + pack("=iIii", index_size - 4, 1, 0x1000, fde_at)
    return index + pack("=I", len(cie)) + cie + pack("=I", len(fde)) + fde + bytes(128)


def overwrite(area, offset, content):
    return pack("=BBHB", 0, area, offset, len(content)) + content


def record(table, kind, key, *values):
    return bytes([1, table, kind, len(key)]) + key + bytes([len(values)]) + words(*values)


WORK = b"\x02"
DICTIONARY = 128
OBJECT, ROLE, CALLERS, SAMPLE, MEMBER, REQUESTS, NOTE, FIGURE = range(1, 9)
RECORDS = [
    record(DICTIONARY, OBJECT, bytes(80)),
    record(DICTIONARY, ROLE, words(1) + b"[a: b]"),
    *(
        record(table, kind, key, *values)
        for table in range(4)
        for kind, key, values in [
            (CALLERS, words(1, 2), ()),
            (SAMPLE, words(1, 0) + pack("=IiiI", 0, 1, 1, 1), (2, 2000, 1, 1000)),
            (MEMBER, pack("=i", 1), (2, 0, 0, 0, 4096, 10**9, 10**8, 10**7)),
            (REQUESTS, words(0, 1), (3,)),
            (NOTE, b"%s\x1b", ()),
            (FIGURE, words(0) + pack("=iHH", 1, 0, 0), (1, 2, 3, 4, 5, 6, 7, 8)),
        ]
    ),
]


def php_memory(version, last_caller):
    """A method that usort calls from a file's body, in the layout of PHP 8.2 or 8.5."""
    base, top = 0x10000000, 1 << 17
    count, ops, file = {2: (80, 88, 152), 5: (96, 104, 168)}[version]
    memory = bytearray(words(0))

    def put(data):
        memory.extend(data + bytes(-len(data) % 8))
        return base + len(memory) - len(data) - -len(data) % 8

    def string(text):
        return put(pack("=IIQQ", 1, 0x156, 0, len(text)) + text + bytes(8))

    def call(kind, name, scope, flags, caller):
        op = put(words(0, 0, 0, 12))
        function = bytearray(words(kind, name, scope).ljust(184, b"\0"))
        for at, value in ((count, 1), (ops, op), (file, string(b"/a.php"))):
            pack_into("=Q", function, at, value)
        return put(words(op, 0, 0, put(function), 0, flags, caller))

    body = call(2, 0, 0, top, last_caller)
    usort = call(1, string(b"usort"), 0, 0, body)
    memory[:8] = words(call(2, string(b"compare"), put(words(2, string(b"A"))), top, usort))
    return bytes([version, 0, 0, 6, 0, 1, 2, 0, 1, 0, *bytes(6)]) + memory


def luajit_memory(where):
    """A function that calls itself under pcall, and once more in a trace that has it inlined."""
    base, interpreter, c_frame = 0x10000000, 512, 32
    memory = bytearray(interpreter) + b"\x8b\x03\x0f\xb6\xcc\x0f\xb6\xe8\x48\x83\xc3\x04\x5b"
    memory += bytes(19)

    def put(data):
        memory.extend(data + bytes(-len(data) % 8))
        return base + len(memory) - len(data) - -len(data) % 8

    def value(kind, address):
        return (~kind & 0x1FFFF) << 47 | address

    chunk = put(pack("=9xB10xI", 4, 6) + b"@a.lua")
    prototype = pack("=9xB2xI48xQIIQ16x", 7, 5, chunk, 3, 4, put(bytes([1, 1, 2, 3])))
    code = put(prototype + pack("=5I", 89, 15, 0x80010058, 66, 75)) + len(prototype)
    closure, pcall = (put(pack("=9xBB21xQ", 8, each, code)) for each in (0, 2))
    own, returns = value(8, closure), code + 16
    slots = [value(6, base), 0, own, 21, own, 19, value(8, pcall), returns, own, 22, own, returns]
    stack = put(words(*slots))
    top = stack + 8 * len(slots)

    entries = put(pack("=2IQ", 2 << 24 | 1, 3 << 24 | 0x10003, returns << 8))
    snapshots = put(b"".join(pack("=IHHxxBx", 0, 0, at, 2) for at in (0, 16)))
    ir = put(words(0, 0, closure, 0, returns))
    fields = (9, 2, ir, snapshots, entries, 32, base + 0x1800, 1)
    traces = put(words(0, put(pack("=9xBH20xQ8xQQ20xIQ8xH", *fields))))
    in_trace = where == "trace"
    state = put(pack("=i4xQQII32x", 1 if in_trace else -3, top * in_trace, traces, 2, 2))
    thread = put(pack("=9xB6xQ8xQ16xQ16xQI", 6, state, top, stack, base + c_frame, len(slots)))
    pack_into("=10Q", memory, c_frame, 0, 0, thread, returns, 0, 0, 0, 0, 0, 0xC0DE)

    pc, sp, interrupted = {
        "trace": (0x1804, c_frame - 16, 1),
        "interpreter": (interpreter, c_frame, 1),
        "helper": (interpreter + 1, c_frame, 0),
        "epilogue": (interpreter + 12, c_frame + 56, 1),
    }[where]
    return pack("=4B2H4Q", 0, interrupted, 0, 0, pc, sp, top, returns, thread, state + 64) + memory


SAVED = sorted(Path(__file__).parents[1].glob("unit/samples/*.pb.gz"))

SEEDS = {
    "saved": [
        *(b"\1" + path.read_bytes() for path in SAVED),
        *(bytes([i * 9]) + gzip.decompress(path.read_bytes()) for path in SAVED for i in range(8)),
    ],
    "luajit": [luajit_memory(each) for each in ("trace", "interpreter", "helper", "epilogue")],
    "php": [php_memory(version, end) for version in (2, 5) for end in (0, 0x10001FF8, 0x10000130)],
    "params": [
        b"event=heap&seconds=1h30m&interval=1.5MiB&engine=timer&format=svg&reverse",
        b"Output=JSON&duration=.5&hz=99&group=server,+pid&group=thread&value=count&base=7\r\n",
        b"id=7&pid=12&server=a&location=%3D+%2F&focus=a&ignore=b&detail=full&scope=cgroup&debug=1",
        b"from=2026-01-01T01:00:00.25%2B01:00&until=1767225600.5&gc=1&retain=a&exclude=b",
        b"group=URI,pid&label=uri:/a%3Ab&label=uri:[other]",
        b"base=7&max=12.5%25&group=activity,location",
        b"event=latency&slower=250ms&label=uri:/a&group=activity,uri",
        b"64m",
    ],
    "symbol": [b"@1130+@1131+0x1", b"@1000 4096\n0XFFFFFFFFFFFFFFFF", b"0x+"],
    "cfi": [
        frame_tables("41 0e10 8602 43 0d06 0230 0a 0c0708 41 0b"),  # an ordinary function
        frame_tables("0f0b 7708 8000 3f 1a 3b 2a 33 24 22"),  # a PLT
        frame_tables("0f05 7710 06 2308 1006 02 7600 1603 02 7700", b"zRS"),
        frame_tables("0f0a 31 12 28 0100 96 30 2f f6ff"),  # an expression that loops
        frame_tables("090301 0710 c6 1403 01 2e08", b"zPLR", bytes.fromhex("1b 00000000 1b 1b")),
    ],
    "jemalloc": [
        b"heap_v2/524288\n  t*: 4: 12296 [0: 0]\n  t0: 4: 12296 [0: 0]\n"
        b"@ 0x7f01 0x5502\n  t*: 3: 12288 [9: 36864]\n  t0: 3: 12288 [0: 0]\n"
        b"@" + b" 0x1" * 300 + b"\n  t*: 1: 8 [0: 0]\n\nMAPPED_LIBRARIES:\n",
    ],
    "tcmalloc": [
        words(524288, 1, 4096, 2, 0x7F01, 0x5502, 2, 64, 1, 0x7F01, 0),
        words(1, 1, 8, 300, *range(300), 0),
    ],
    "gperftools": [
        words(0, 3, 0, 10000, 0, 5, 2, 0x7F01, 0x5502, 1, 254, *range(254), 0, 1, 0) + b"maps\n",
    ],
    "store": [
        *(bytes([route, view]) for route in range(5) for view in [*range(8), 17, 34, 129, 132]),
        *(bytes([route, view]) + WORK for route in (0, 3) for view in (65, 81, 97, 241)),
        *(bytes([route, 1]) + WORK for route in [0, 1, 2, 3, 4, 192, 193, 194, 195]),
        *(bytes([i // 6 % 5, i % 8]) + each for i, each in enumerate(RECORDS, -2)),
        *(b"\0\1" + overwrite(area, 8, b"\xff" * 8) + WORK for area in range(8)),
    ],
}

if __name__ == "__main__":
    for target, seeds in SEEDS.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            (folder / str(number)).write_bytes(seed)
