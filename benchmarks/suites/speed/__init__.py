"""Times tfnpca's flows against plain TFP and the PyTorch libraries, in turns, in one process.

Every contender has the same architecture, batch, dtype and threads. `ours`, `plain_tfp` and
`pytorch` build them. Keep the machine idle: PyTorch's threads wait for each other by spinning, and
on a busy machine it looks many times slower than it is.
"""

import argparse
import time
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
import torch

from benchmarks.printing import MarkdownTable, write_json
from benchmarks.suites.speed import ours, plain_tfp, pytorch
from benchmarks.suites.speed.shared import SERVING_BATCH, Contenders
from benchmarks.timing import mean_seconds

_TURN_SECONDS = 0.3  # a contender repeats its call for about so long in each round
_PAUSE_SECONDS = 0.05  # the last library's threads spin a while before they sleep

# The smaller sizes are those that our compiled blocks of 32, 256 and 1,024 rows fit worst.
_ENCODED_ROWS = {"encode": SERVING_BATCH, "encode_257": 257, "encode_33": 33, "encode_1": 1}


@dataclass(frozen=True)
class Result:
    """One contender's times in one case.

    Attributes:
        speedup: Ours over it: the median, over the rounds, of its time over ours.
        milliseconds: The median time of its call.
        first_call_seconds: With any compiling.
    """

    case: str
    contender: str
    speedup: float
    milliseconds: float
    first_call_seconds: float
    parameters: int


def run(args: argparse.Namespace) -> None:
    torch.set_num_threads(args.threads)
    tf.config.threading.set_intra_op_parallelism_threads(args.threads)
    results = []
    for case in args.cases:
        contenders = _contenders(case, compiled=case in args.torch_compile)
        of_case = _compare(case, contenders, args.rounds)
        results += of_case
        write_json(args.output, results)
        table = MarkdownTable(f"`{case}`", "Time", "First call", "Our speed-up")
        for result in of_case:
            table.add(
                result.contender,
                f"{result.milliseconds:.1f} ms",
                f"{result.first_call_seconds:.1f} s",
                f"{result.speedup:.2f}×",
            )


def _contenders(case: str, *, compiled: bool) -> Contenders:
    """Ours is the first. With `compiled`, PyTorch's also run under `torch.compile`."""
    if case == "tabular_step":
        return ours.tabular_step() | plain_tfp.tabular_step() | pytorch.tabular_step(compiled)
    if case == "image_step":
        return ours.image_step() | pytorch.image_step(compiled)
    if case == "ffjord_step":
        return ours.ffjord_step() | plain_tfp.ffjord_step() | pytorch.ffjord_step(compiled)
    if case == "sample":
        return ours.sample() | plain_tfp.sample() | pytorch.sample(compiled)
    rows = _ENCODED_ROWS[case]
    return ours.encode(rows) | plain_tfp.encode(rows) | pytorch.encode(rows, compiled)


def _compare(case: str, contenders: Contenders, rounds: int) -> list[Result]:
    counts = {name: contender.parameters for name, contender in contenders.items()}
    if len(set(counts.values())) != 1:
        raise SystemExit(f"error: In {case}, the parameter counts differ: {counts}")

    first_calls = {}
    repeats = {}
    for name, contender in contenders.items():
        try:
            first_calls[name] = mean_seconds(contender.call)
        except Exception as error:  # torch.compile has many ways to give up
            if "torch.compile" not in name:
                raise
            print(f"{case}: {name} failed: {str(error).splitlines()[0]}")
            continue
        repeats[name] = max(1, round(_TURN_SECONDS / mean_seconds(contender.call, repeats=2)))

    # They take turns, so that all meet the same machine.
    seconds: dict[str, list[float]] = {name: [] for name in repeats}
    for _ in range(rounds):
        for name, count in repeats.items():
            time.sleep(_PAUSE_SECONDS)
            seconds[name].append(mean_seconds(contenders[name].call, count))

    our_seconds = next(iter(seconds.values()))
    return [
        Result(
            case=case,
            contender=name,
            speedup=float(np.median(np.divide(by_round, our_seconds))),
            milliseconds=1000 * float(np.median(by_round)),
            first_call_seconds=first_calls[name],
            parameters=counts[name],
        )
        for name, by_round in seconds.items()
    ]
