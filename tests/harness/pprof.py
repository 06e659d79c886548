"""A reader of profile.proto that shares no code with the writer."""

import gzip
from collections import defaultdict
from dataclasses import dataclass

from .collapsed import Stacks


@dataclass(frozen=True)
class Mapping:
    start: int
    limit: int
    offset: int
    path: str
    build_id: str
    has_functions: bool


@dataclass(frozen=True)
class Frame:
    name: str
    linker_name: str
    file: str
    line: int
    address: int
    mapping: Mapping | None


@dataclass
class Sample:
    frames: list[Frame]  # leaf first
    values: list[int]
    labels: dict[str, str | int]


@dataclass
class Profile:
    sample_types: list[tuple[str, str]]
    samples: list[Sample]
    mappings: list[Mapping]
    comments: list[str]
    time_nanos: int
    duration_nanos: int
    period: int

    def stacks(self, column=-1):
        stacks = Stacks()
        for sample in self.samples:
            stacks[tuple(frame.name for frame in reversed(sample.frames))] += sample.values[column]
        return stacks

    def frames(self):
        return {frame for sample in self.samples for frame in sample.frames}


def read_varint(data, position):
    value = shift = 0
    while True:
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value, position


def signed(value):
    return value - (1 << 64) if value >> 63 else value


class Message:
    """The fields of a protocol buffer, by number."""

    def __init__(self, data):
        self.fields = defaultdict(list)
        position = 0
        while position < len(data):
            key, position = read_varint(data, position)
            value, position = read_varint(data, position)
            assert key & 7 in (0, 2), "profile.proto has no other wire type"
            if key & 7 == 2:
                end = position + value
                assert end <= len(data)
                value, position = data[position:end], end
            self.fields[key >> 3].append(value)

    def number(self, field):
        return (self.fields[field] or [0])[-1]

    def numbers(self, field):
        for value in self.fields[field]:
            if isinstance(value, int):
                yield value
                continue
            position = 0
            while position < len(value):
                number, position = read_varint(value, position)
                yield number

    def messages(self, field):
        return [Message(data) for data in self.fields[field]]


def parse_pprof(body):
    top = Message(gzip.decompress(body))
    strings = [data.decode() for data in top.fields[6]]
    assert strings[0] == ""

    def text(message, field):
        return strings[message.number(field)]

    def mapping(each):
        start, limit, offset = (each.number(field) for field in (2, 3, 4))
        return Mapping(start, limit, offset, text(each, 5), text(each, 6), bool(each.number(7)))

    def frame(location, line):
        names = (text(functions[line.number(1)], field) for field in (2, 3, 4))
        owner = mappings[location.number(2)] if location.number(2) else None
        return Frame(*names, line.number(2), location.number(3), owner)

    def sample(each):
        return Sample(
            [frame for location in each.numbers(1) for frame in locations[location]],
            [signed(value) for value in each.numbers(2)],
            {text(label, 1): text(label, 2) or label.number(3) for label in each.messages(3)},
        )

    mappings = {each.number(1): mapping(each) for each in top.messages(3)}
    functions = {each.number(1): each for each in top.messages(5)}
    locations = {
        each.number(1): [frame(each, line) for line in each.messages(4)] for each in top.messages(4)
    }
    return Profile(
        sample_types=[(text(each, 1), text(each, 2)) for each in top.messages(1)],
        samples=[sample(each) for each in top.messages(2)],
        mappings=list(mappings.values()),
        comments=[strings[index] for index in top.numbers(13)],
        time_nanos=top.number(9),
        duration_nanos=top.number(10),
        period=top.number(12),
    )
