"""Which receivers are reached without a proxy."""

import ipaddress


def is_this_host(host: str | None) -> bool:
    """A proxy would take such a name for its own host, and get the headers on the way."""
    name = (host or "").removesuffix(".")
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified
