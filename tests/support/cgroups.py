"""Control groups that no kernel has."""

from dataclasses import dataclass


@dataclass
class MadeUpGroups:
    """The texts of each group's files, from the process's own upwards."""

    files: list
    version: int = 2

    @property
    def levels(self):
        return len(self.files)

    def read(self, level, name):
        return self.files[level].get(name, "") if level < self.levels else ""
