"""The collapsed format."""

import re
from collections import Counter


class Stacks(Counter):
    """Values by stack. A stack is a tuple of names, root first."""

    def where(self, test):
        return Stacks({stack: value for stack, value in self.items() if test(stack)})

    def under(self, name):
        """The value of the stacks that have exactly this frame."""
        return self.where(lambda stack: name in stack).total()

    def share(self, name):
        return self.under(name) / self.total()

    def in_order(self, *patterns):
        """The stacks that have a frame for each expression, from the root on."""

        def follows(stack):
            rest = iter(stack)
            return all(any(re.match(pattern, frame) for frame in rest) for pattern in patterns)

        return self.where(follows)

    def sampled(self):
        """Without what the profiler only knows to have missed."""
        return self.where(lambda stack: "[unsampled]" not in stack and "[lost]" not in stack)

    def names(self):
        return {name for stack in self for name in stack}


def parse_collapsed(text, columns=1):
    """Returns Stacks; with `columns=2`, for a difference, the pair (before, after)."""
    parsed = [Stacks() for _ in range(columns)]
    for line in text.splitlines():
        stack, *values = line.rsplit(" ", columns)
        for stacks, value in zip(parsed, values, strict=True):
            stacks[tuple(stack.split(";"))] += int(value)
    return parsed[0] if columns == 1 else parsed
