"""`conda.py PREFIX [--no-deps] PACKAGE...` makes an environment of conda-forge's packages."""

import argparse
import asyncio
import os

import rattler


async def create(prefix: str, packages: list[str], has_dependencies: bool) -> None:
    wanted = [rattler.MatchSpec(package) for package in packages]
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], wanted, virtual_packages=machine)
    if not has_dependencies:
        records = [record for record in records if any(it.matches(record) for it in wanted)]
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("prefix")
    parser.add_argument("packages", nargs="+")
    parser.add_argument("--no-deps", action="store_true")
    options = parser.parse_intermixed_args()
    asyncio.run(create(options.prefix, options.packages, not options.no_deps))
    # rattler's threads can crash the interpreter while it shuts down.
    os._exit(0)
