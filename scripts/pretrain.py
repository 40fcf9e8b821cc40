"""Rebuild the pretrained drivers: train each road's default recipe, and pack it into the source."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import tailwise
from tailwise.api.catalogue import ENVIRONMENTS
from tailwise.api.loading import folder_of
from tailwise.api.pretrained import PREFIX
from tailwise.runs.slimming import write_slim

SOURCE = Path(__file__).parent.parent / "src" / "tailwise" / "pretrained"
SEED = 101  # the first of the benchmarks' seeds


def pack(run, into):
    """The driver takes its road's name, and replaces the earlier one once it is whole."""
    folder, policy = folder_of(run), tailwise.load(run)
    road = folder.record().env.name
    if road not in ENVIRONMENTS:
        raise tailwise.InputError(f"{run} was trained on {road}, which is not built in.")
    with tempfile.TemporaryDirectory() as scratch:
        write_slim(folder, policy, Path(scratch, road), PREFIX + road)
        shutil.rmtree(into / road, ignore_errors=True)
        shutil.copytree(Path(scratch, road), into / road)
    size = sum(file.stat().st_size for file in (into / road).iterdir())
    print(f"{PREFIX}{road}: {size / 1000:,.0f} kB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("roads", nargs="*", default=[], metavar="ROAD", help="to train drivers on")
    what.add_argument("--runs", nargs="+", default=[], metavar="RUN", help="to pack as they are")
    parser.add_argument("--into", type=Path, default=SOURCE, help="another folder for the drivers")
    given = parser.parse_args()
    if unknown := set(given.roads) - set(ENVIRONMENTS):
        parser.error(f"there is no built-in road {min(unknown)}")
    for road in given.roads:
        print(f"Training on {road}. The run stays under runs/, to be resumed or packed again.")
        pack(tailwise.train(road, seed=SEED).path, given.into)
    for run in given.runs:
        pack(run, given.into)


if __name__ == "__main__":
    try:
        main()
    except tailwise.InputError as error:
        sys.exit(f"Error: {error}")
