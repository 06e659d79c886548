import argparse
import contextlib
import random
import resource
import signal
import sys
import threading
import time

from harness import make_server

from . import servers, verdict
from .actor import interrupted
from .trial import Trial

PROGRESS_SECONDS = 60


def parse_arguments() -> argparse.Namespace:
    names = [subject.name for subject in servers.SUBJECTS]
    parser = argparse.ArgumentParser(prog="scripts/soak")
    parser.add_argument("--seconds", type=float, default=1800)
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--captures", type=int, default=1)
    parser.add_argument("--only", choices=names, action="append")
    arguments = parser.parse_args()
    if not 5 <= arguments.seconds <= 86400:
        parser.error("--seconds accepts 5 to 86400")
    return arguments


def total(trials: list[Trial], name: str) -> int:
    return sum(trial.ledger.counts[name] for trial in trials if trial.is_profiled)


def run(trials: list[Trial], seconds: float) -> None:
    threads = [threading.Thread(target=trial.run, args=[seconds]) for trial in trials]
    began = time.monotonic()
    for thread in threads:
        thread.start()
    for thread in threads:
        while thread.is_alive():
            thread.join(PROGRESS_SECONDS)
            if thread.is_alive():
                for trial in trials:
                    trial.read_log()
                figures = (f"{total(trials, name)} {name}" for name in ("captures", "requests"))
                print(f"{time.monotonic() - began:.0f} s: {', '.join(figures)}", flush=True)


def finish(trial: Trial) -> None:
    """Stops the server, whose way of ending counts too."""
    trial.server.stop()
    trial.read_log()
    if trial.server.process.returncode != 0:
        trial.ledger.fault(f"the master ended with {trial.server.process.returncode}")


def main() -> int:
    arguments = parse_arguments()
    print(f"Seed {arguments.seed}, {arguments.seconds:.0f} s", flush=True)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: interrupted.set())

    began = time.monotonic()
    trials = []
    with contextlib.ExitStack() as stack:
        backend = stack.enter_context(make_server("nginx", load_profiler=False, workers=1))
        for subject in servers.SUBJECTS:
            for profiled in (
                (True, False) if subject.name in (arguments.only or [subject.name]) else ()
            ):
                server = servers.make(subject, backend, profiled)
                stack.callback(server.remove)
                stack.callback(server.stop)
                server.start()
                trials.append(Trial(subject, server, arguments.seed))
        run(trials, arguments.seconds)
        for trial in trials:
            finish(trial)
    return report(trials, arguments, time.monotonic() - began)


def report(trials: list[Trial], arguments: argparse.Namespace, seconds: float) -> int:
    problems = []
    for trial, control in zip(trials[::2], trials[1::2]):
        print("", *verdict.describe(trial), *verdict.describe(control), sep="\n")
        problems += [f"{trial.ledger.name}: {each}" for each in verdict.judge(trial, control)]
    captures = total(trials, "captures")
    if captures < arguments.captures:
        problems.append(f"only {captures} captures were made, not {arguments.captures}")

    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    cores = sum(usage.ru_utime + usage.ru_stime for usage in usages) / seconds
    print(f"\nSeed {arguments.seed}: {seconds:.0f} s on {cores:.2f} cores, {captures} captures")
    print(*(f"FAILED {each}" for each in problems) if problems else ["Passed."], sep="\n")
    return 1 if problems else 0


sys.exit(main())
