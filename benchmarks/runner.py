"""The command line, parallel execution and Markdown output that all benchmarks share."""

import argparse
import os
import platform
import sys
import time
import warnings
from importlib.metadata import version
from pathlib import Path

from joblib import Parallel, delayed

from .result_files import capture_output, save_section


def print_table(header, table_rows):
    """Print a Markdown table. ``header`` and each of ``table_rows`` is a sequence of cells."""
    for cells in [header, ["---"] * len(header), *table_rows]:
        print("| " + " | ".join(map(str, cells)) + " |")
    print(flush=True)


def measure_seconds(function, *arguments, **keywords):
    """Return the wall-clock seconds that one call of ``function`` takes."""
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def _call_without_warnings(function, arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*arguments)


def run_parallel(function, argument_tuples):
    """Return ``function(*arguments)`` for each of ``argument_tuples``, computed on all cores."""
    call = delayed(_call_without_warnings)
    return Parallel(n_jobs=-1)(call(function, arguments) for arguments in argument_tuples)


def _format_provenance(benchmark_name, part_name, option_flags):
    """Return a sentence with the command that runs one part, and the current environment."""
    command = " ".join(["python -m", f"benchmarks.{benchmark_name}", part_name, *option_flags])
    return (
        f"From `{command}`, with Python {platform.python_version()} and "
        f"scikit-learn {version('scikit-learn')} on {os.process_cpu_count()} cores."
    )


def run_command_line(description, parts, default_parts=None, **option_defaults):
    """Parse the command line, and run the parts of a benchmark that it names.

    ``parts`` maps names to functions, which are called with the parsed `argparse.Namespace`. If
    none is named, ``default_parts`` run, or all parts if that is None. Each of ``option_defaults``
    defines an integer option: ``max_fits=200`` defines ``--max-fits``. With ``--save``, the output
    of each part also replaces that part's section of benchmarks/results/NAME.md.
    """
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", choices=list(parts))
    parser.add_argument("--save", action="store_true", help="write to benchmarks/results too")
    flags = {name: "--" + name.replace("_", "-") for name in option_defaults}
    for name, default in option_defaults.items():
        parser.add_argument(flags[name], type=int, default=default, help="default: %(default)s")
    options = parser.parse_args()

    benchmark_name = Path(sys.argv[0]).stem
    option_flags = [f"{flag} {getattr(options, name)}" for name, flag in flags.items()]
    for name in options.parts or default_parts or parts:
        print(f"## {name}\n", flush=True)
        output = capture_output(parts[name], options)
        if options.save:
            provenance = _format_provenance(benchmark_name, name, option_flags)
            save_section(benchmark_name, name, provenance, output)
