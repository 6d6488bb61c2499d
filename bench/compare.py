"""Compares two builds of Allot on this checkout's benchmarks, in alternating runs.

    ./dev bench-compare 88a325e HEAD
    ./dev bench-compare 88a325e build --cases 'variant|gateway/1$' --rounds 9

Each side is a commit, which is built under build/compare/, or a build folder, which is used as it stands.
A daemon that does not know `max_memory` has fixed tables, and is given ones that are large enough.
"""

import argparse
import hashlib
import json
import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build/compare"
JOBS = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or os.cpu_count() or 1)
HARNESS = [ROOT / "bench/harness" / name for name in ("daemon.cpp", "members.cpp", "process.cpp")]
# What Google Benchmark writes beside a case's own figures.
NOT_FIGURES = {"family_index", "per_family_instance_index", "repetitions", "repetition_index", "threads",
               "iterations", "real_time", "cpu_time"}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


def build_commit(name: str) -> Path:
    found = subprocess.run(["git", "-C", ROOT, "rev-parse", "--verify", "--quiet", "--end-of-options",
                            name + "^{commit}"], stdout=subprocess.PIPE, text=True)
    if found.returncode != 0:
        sys.exit(f"{name} is neither a commit nor a folder with a CMakeCache.txt")
    commit = found.stdout.strip()
    source = WORK / commit
    build = source / "build"
    if not (build / "build.ninja").exists():
        shutil.rmtree(source, ignore_errors=True)
        source.mkdir(parents=True)
        archive = subprocess.run(["git", "-C", ROOT, "archive", commit], check=True, stdout=subprocess.PIPE)
        subprocess.run(["tar", "-xmC", source], check=True, input=archive.stdout)
        run("cmake", "-S", source, "-B", build, "-G", "Ninja", "--log-level=WARNING",
            "-DCMAKE_BUILD_TYPE=Release", "-DBUILD_TESTING=OFF", "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache")
    run("cmake", "--build", build, "--parallel", str(JOBS), "--target", "allotd", "allot")
    return build


def cache_entry(build: Path, key: str) -> str:
    match = re.search(rf"^{key}:\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.MULTILINE)
    return match[1] if match else ""


def compile_benchmark(build: Path) -> Path:
    headers = Path(cache_entry(build, "CMAKE_HOME_DIRECTORY")) / "client/include"
    library = min(build.glob("client/**/liballot.so"), default=None)
    if library is None or not all((build / "bin" / program).exists() for program in ("allotd", "allot")):
        sys.exit(f"{build} lacks allotd, allot or liballot.so: build them first")
    folder = WORK / f"bench-{hashlib.sha256(bytes(build)).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    has_prices = "reserve_usage" in (headers / "allot/allot.hpp").read_text()

    def compile_file(source: Path) -> Path:
        target = folder / f"{source.stem}.o"
        untimed = source in HARNESS or source.stem in ("chart", "main", "report", "servers")
        run("ccache", "g++", "-std=c++20", "-O0" if untimed else "-O2", "-DNDEBUG", "-Wall", "-Wextra",
            "-Wno-missing-field-initializers", *(["-mcx16"] if platform.machine() == "x86_64" else []),
            f"-I{ROOT}", f"-I{headers}", f'-DALLOT_BENCH_DIR="{ROOT}/bench"', '-DALLOT_BIN_DIR=""',
            *([] if has_prices else ["-DALLOT_WITHOUT_PRICES"]), "-c", source, "-o", target)
        return target

    with ThreadPoolExecutor(JOBS) as pool:
        objects = list(pool.map(compile_file, sorted(ROOT.glob("bench/speed/*.cpp")) + HARNESS))
    program = folder / "allot_bench"
    run("g++", "-fuse-ld=mold", *objects, library, f"-Wl,-rpath,{library.parent}",
        "-lbenchmark", "-lhiredis", "-lfmt", "-o", program)
    return program


def has_fixed_tables(build: Path) -> bool:
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as config:
        print("[segment]\nmax_memory = '1GiB'", file=config, flush=True)
        check = subprocess.run([build / "bin/allotd", "--config", config.name, "--check"],
                               capture_output=True)
    return check.returncode != 0


@dataclass
class Side:
    name: str
    command: list[str]
    figures: dict[str, dict[str, list[float]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(list)))
    errors: dict[str, str] = field(default_factory=dict)

    def cases(self) -> list[str]:
        listed = output_of(*self.command, "--benchmark_list_tests", "--benchmark_filter=.")
        return [line.split("/iterations:")[0] for line in listed.splitlines()]

    def measure(self, case: str) -> None:
        with tempfile.NamedTemporaryFile("r", suffix=".json") as out:
            finished = subprocess.run([*self.command, f"--benchmark_filter=^{case}/iterations:",
                                       "--benchmark_repetitions=1", f"--benchmark_out={out.name}"],
                                      capture_output=True, text=True)
            if finished.returncode != 0:
                self.errors[case] = (finished.stderr.partition(" failed: ")[2].strip()
                                     or f"exit {finished.returncode}: {finished.stderr.strip()}")
                return
            for figure, value in json.load(out)["benchmarks"][0].items():
                if figure not in NOT_FIGURES and not isinstance(value, str):
                    self.figures[case][figure].append(value)


def prepare(name: str, size: float) -> Side:
    build = Path(name).resolve() if (Path(name) / "CMakeCache.txt").exists() else build_commit(name)
    if cache_entry(build, "CMAKE_BUILD_TYPE") not in ("Release", "RelWithDebInfo"):
        print(f"{build} is not a release build, so its figures say little", file=sys.stderr)
    command = [str(compile_benchmark(build)), f"--programs={build}/bin", f"--size={size}"]
    return Side(name, command + (["--fixed_tables"] if has_fixed_tables(build) else []))


def shown(values: list[float]) -> str:
    if not values:
        return "failed"
    median = statistics.median(values)
    return f"{median:,.0f}" if median >= 1000 else f"{median:.1f}"


def print_table(cases: list[str], old: Side, new: Side) -> None:
    rows = [["case", "figure", old.name, new.name, "new/old", "by round"]]
    for case in cases:
        names = sorted({*old.figures[case], *new.figures[case]},
                       key=lambda name: (name != "per_second", name))
        for name in names:
            before, after = old.figures[case][name], new.figures[case][name]
            row = [case if name == names[0] else "", name, shown(before), shown(after), "", ""]
            if before and after and min(before) > 0:
                ratios = [second / first for first, second in zip(before, after)]
                row[4:] = (f"{statistics.median(after) / statistics.median(before):.2f}",
                           f"{min(ratios):.2f} to {max(ratios):.2f}")
            rows.append(row)
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        print("  ".join(cell.ljust(width) if place < 2 else cell.rjust(width)
                        for place, (cell, width) in enumerate(zip(row, widths))).rstrip())
    for side in (old, new):
        for case, error in side.errors.items():
            print(f"{case} failed on {side.name}: {error}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench-compare", description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("old", help="a commit or a build folder")
    parser.add_argument("new", help="a commit or a build folder")
    parser.add_argument("--cases", default="gateway|keyed|nested|rate",
                        help="a regular expression for the start of their names (%(default)s)")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each case on each side (%(default)s)")
    parser.add_argument("--size", type=float, default=1, help="multiplies the calls in a run (%(default)s)")
    parser.add_argument("--build-only", action="store_true", help="only print each side's command")
    arguments = parser.parse_args()

    # Paths then do not count in ccache's hashes, so two commits share what they have in common.
    os.environ.setdefault("CCACHE_BASEDIR", str(ROOT))
    old, new = prepare(arguments.old, arguments.size), prepare(arguments.new, arguments.size)
    if arguments.build_only:
        print(*old.command)
        print(*new.command)
        return 0
    old_cases = old.cases()
    cases = [case for case in new.cases() if case in old_cases and re.match(arguments.cases, case)]
    if not cases:
        sys.exit("no case matches; they are " + ", ".join(new.cases()))
    for done in range(arguments.rounds):
        print(f"Round {done + 1} of {arguments.rounds}", file=sys.stderr)
        for case in cases:
            for side in (new, old) if done % 2 else (old, new):
                if case not in side.errors:
                    side.measure(case)
    print_table(cases, old, new)
    return 1 if old.errors or new.errors else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.cmd[0]} exited with {error.returncode}")
