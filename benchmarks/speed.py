"""Times tfnpca against the PyTorch flow libraries, in turn, in one process.

    python benchmarks/speed.py --output=speed.json

Needs the `benchmarks` extra. Every contender has the same architecture, batch, dtype and threads.
Keep the machine idle: PyTorch's threads wait for each other by spinning, and on a busy machine it
looks many times slower than it is.
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from speed_cases import CASES, Contender

from tfnpca._cli.console import start_tensorflow
from tfnpca._cli.flags.values import name_list


def _seconds(call: Callable[[], Any], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def _round(contenders: dict[str, Contender], repeats: dict[str, int]) -> dict[str, float]:
    """The mean seconds of each one's call. They take turns, so that all meet the same machine."""
    means = {}
    for name, count in repeats.items():
        time.sleep(0.05)  # the last library's threads spin a while before they sleep
        means[name] = _seconds(contenders[name].call, count)
    return means


def compare(case: str, contenders: dict[str, Contender], rounds: int) -> list[dict[str, Any]]:
    """The first contender is ours. A speed-up is the median, over the rounds, of their ratios."""
    counts = {name: contender.parameters for name, contender in contenders.items()}
    if len(set(counts.values())) != 1:
        raise SystemExit(f"{case}: the parameter counts differ: {counts}")
    first_call, repeats = {}, {}
    for name, contender in contenders.items():
        try:
            first_call[name] = _seconds(contender.call, 1)
        except Exception as error:  # torch.compile has many ways to give up
            if "torch.compile" not in name:
                raise
            print(f"{case}: {name} failed: {str(error).splitlines()[0]}")
            continue
        repeats[name] = max(1, round(0.3 / _seconds(contender.call, 2)))
    by_round = [_round(contenders, repeats) for _ in range(rounds)]
    times = {name: [found[name] for found in by_round] for name in repeats}
    ours, *peers = times
    return [
        {
            "case": case,
            "peer": peer,
            "speedup": statistics.median(
                b / a for a, b in zip(times[ours], times[peer], strict=True)
            ),
            "milliseconds": 1000 * statistics.median(times[ours]),
            "peer_milliseconds": 1000 * statistics.median(times[peer]),
            "compile_seconds": first_call[ours],
            "peer_compile_seconds": first_call[peer],
            "parameters": counts[ours],
        }
        for peer in peers
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--cases", type=name_list, default=tuple(CASES), help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=os.cpu_count() or 1)
    parser.add_argument(
        "--torch-compile",
        type=name_list,
        default=("tabular_step", "encode", "sample"),
        help="the cases whose peers also run under torch.compile, which takes minutes for each",
    )
    args = parser.parse_args()
    import torch  # before TensorFlow: the other order can crash on their two copies of LLVM

    start_tensorflow()
    import tensorflow as tf

    torch.set_num_threads(args.threads)
    tf.config.threading.set_intra_op_parallelism_threads(args.threads)
    results = []
    for case in args.cases:
        for row in compare(case, CASES[case](case in args.torch_compile), args.rounds):
            results.append(row)
            print(
                "{case:13} {peer:28} {speedup:5.2f}×  {milliseconds:8.1f} ms against "
                "{peer_milliseconds:8.1f} ms; first call {compile_seconds:.1f} s against "
                "{peer_compile_seconds:.1f} s".format(**row),
                flush=True,
            )
        args.output.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
