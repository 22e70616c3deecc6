"""Reading OTLP requests back, and checking their form."""

import subprocess
from dataclasses import dataclass

from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2

from support.builds import tool

Request = profiles_service_pb2.ExportProfilesServiceRequest
Response = profiles_service_pb2.ExportProfilesServiceResponse


@dataclass
class Location:
    lines: list
    """(function, file, line), innermost first."""
    attributes: dict
    address: int
    binary: str
    binary_attributes: dict


@dataclass
class Row:
    """One sample, with all that it refers to."""

    resource: dict
    labels: dict
    locations: list
    times: list
    values: list
    link: tuple
    """The ids of its trace and span in hex, or empty texts."""

    @property
    def count(self):
        return sum(self.values) if self.values else len(self.times)

    @property
    def lines(self):
        return [line for location in self.locations for line in location.lines]

    @property
    def functions(self):
        return [function for function, _, _ in self.lines]


def rows(*requests):
    return [row for request in requests for row in _rows(request)]


def _rows(request):
    tables = request.dictionary
    strings = tables.string_table

    def value(entry):
        """The Collector moves a resource's text into the string table."""
        kind = entry.value.WhichOneof("value")
        content = getattr(entry.value, kind)
        return strings[content] if kind == "string_value_strindex" else content

    def attributes(owner):
        entries = (tables.attribute_table[index] for index in owner.attribute_indices)
        return {strings[entry.key_strindex]: value(entry) for entry in entries}

    def line(entry):
        function = tables.function_table[entry.function_index]
        return strings[function.name_strindex], strings[function.filename_strindex], entry.line

    def location(entry):
        mapping = tables.mapping_table[entry.mapping_index]
        lines, binary = [line(it) for it in entry.lines], strings[mapping.filename_strindex]
        return Location(lines, attributes(entry), entry.address, binary, attributes(mapping))

    locations = [location(entry) for entry in tables.location_table]
    for entry in request.resource_profiles:
        resource = {
            it.key or strings[it.key_strindex]: value(it) for it in entry.resource.attributes
        }
        for profile in (it for scope in entry.scope_profiles for it in scope.profiles):
            for sample in profile.samples:
                stack = [
                    locations[it] for it in tables.stack_table[sample.stack_index].location_indices
                ]
                times, values = list(sample.timestamps_unix_nano), list(sample.values)
                link = tables.link_table[sample.link_index]
                ids = link.trace_id.hex(), link.span_id.hex()
                yield Row(resource, attributes(sample), stack, times, values, ids)


def assert_conforms(request, directory):
    path = directory / "request.otlp.pb"
    path.write_bytes(request.SerializeToString())
    result = subprocess.run(
        [tool("collector") / "profcheck", "-check-dupes", path], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout
    assert not (faults := duplicates_and_orphans(request)), faults


def duplicates_and_orphans(request):
    """This version of profcheck looks only for duplicate strings."""
    used, faults = set(), []
    tables = {field.name: entries for field, entries in request.dictionary.ListFields()}

    def visit(message):
        for field, value in message.ListFields():
            name, _, ending = field.name.rpartition("_")
            each = value if hasattr(value, "append") else [value]
            if ending in ("strindex", "index", "indices"):
                table = "string_table" if ending == "strindex" else f"{name}_table"
                for index in each:
                    if (table, index) not in used:
                        used.add((table, index))
                        if table != "string_table":
                            visit(tables[table][index])
            elif field.message_type:
                for inner in each:
                    visit(inner)

    for entry in request.resource_profiles:
        visit(entry)
        for profile in (it for scope in entry.scope_profiles for it in scope.profiles):
            keys = [
                (it.stack_index, frozenset(it.attribute_indices), it.link_index)
                for it in profile.samples
            ]
            faults += ["duplicate sample"] * (len(keys) - len(set(keys)))
    for name, entries in tables.items():
        distinct = {it if isinstance(it, str) else it.SerializeToString() for it in entries}
        faults += [f"duplicate in {name}"] * (len(entries) - len(distinct))
        faults += [f"orphan in {name}" for it in range(1, len(entries)) if (name, it) not in used]
    return faults
