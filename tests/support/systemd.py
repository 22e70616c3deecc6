"""The example unit."""

import re
import shlex

from support.paths import CHECKOUT

UNIT = CHECKOUT / "examples/systemd/beamprof.service"


def unit_setting(key):
    return shlex.split(re.search(rf"^{key}=(.*)", UNIT.read_text(), re.MULTILINE)[1])
