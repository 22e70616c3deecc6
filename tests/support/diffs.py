"""Running `beamprof diff`, and reading its table."""

import re

from support import cli

NO_CHANGE = "No significant change in any function."

_ROW = re.compile(r"^ *([\d,.]+) +([\d,.]+) +[-+]\S+ +[-+]\S+  (\w+(?: \w+)*)  +(.+)$", re.M)


def diff(old, new, directory, *options):
    old.save(directory / "old.pb.gz")
    new.save(directory / "new.pb.gz")
    return cli.run(
        "diff", "old.pb.gz", "new.pb.gz", *options, cwd=directory, through=cli.NO_CAPABILITIES
    )


def table(result):
    """Function, verdict, and self time before and after."""
    assert result.returncode == 0
    return [
        (function, verdict, float(old.replace(",", "")), float(new.replace(",", "")))
        for old, new, verdict, function in _ROW.findall(result.stdout)
    ]
