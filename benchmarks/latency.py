"""`tailwise --help`, and `predict` on one observation beside Stable-Baselines3's."""

import argparse
import statistics
import time

import recipe
from measuring import TAILWISE, calls_per_second, measure, print_heading, print_row

import tailwise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a run of the default agent on highway-fast")
    policy, peer = tailwise.load(parser.parse_args().run), recipe.untrained()
    observation = peer.get_env().reset()[0]

    print_heading("call", "Tailwise", "Stable-Baselines3")
    seconds = statistics.median(measure(*TAILWISE, "--help").seconds for _ in range(9))
    print_row("`tailwise --help`", f"{seconds:.2f} s", "")
    started = time.perf_counter()
    policy.predict(observation)
    print_row("the first `predict`, which compiles", f"{time.perf_counter() - started:.2f} s", "")
    for name, batch in {
        "one observation": observation,
        "1,000": observation[None].repeat(1000, 0),
    }.items():
        times = []
        for model in (policy, peer):
            model.predict(batch, deterministic=True)
            rate = calls_per_second(lambda m=model, b=batch: m.predict(b, deterministic=True))
            times.append(f"{1e6 / rate:,.0f} µs")
        print_row(f"`predict`, {name}", *times)


if __name__ == "__main__":
    main()
