"""Checks that take their time on purpose. Usage: slow.py ci|fuzz|bench SECONDS"""

import random
import statistics
import subprocess
import sys
import time
import timeit

from stats import median


def ci(seconds: float) -> None:
    for stage in ("checkout", "build", "test"):
        print(f"{stage}...", flush=True)
        time.sleep(seconds / 3)
    sys.exit(subprocess.call([sys.executable, "-m", "unittest"]))


def fuzz(seconds: float) -> None:
    for second in range(1, int(seconds) + 1):
        for _ in range(100):
            values = [random.random() for _ in range(random.randint(1, 20))]
            if median(values) != statistics.median(values):
                sys.exit(f"median is wrong for a list of {len(values)}")
        print(f"{second * 100} random lists agree with statistics.median", flush=True)
        time.sleep(1)


def bench(seconds: float) -> None:
    values = [random.random() for _ in range(10_000)]
    for _ in range(int(seconds)):
        elapsed = timeit.timeit(lambda: median(values), number=1)
        print(f"10,000 values take {elapsed * 1000:.1f} ms", flush=True)
        time.sleep(1)


if __name__ == "__main__":
    {"ci": ci, "fuzz": fuzz, "bench": bench}[sys.argv[1]](float(sys.argv[2]))
