"""Records the profiles that the unit tests read. Run it with `cargo xtask record-fixtures`.

The fixtures of each file format are not among them: those stand for files that users keep.
"""

import tempfile
from pathlib import Path

from support import builds, profiles
from support.paths import CHECKOUT

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        code = builds.compile_programs(28, Path(directory))
        library = builds.compile_nif(code, f"-fdebug-prefix-map={CHECKOUT}=.")
        profiles.record_mixed(code, library).save(profiles.MIXED)
