"""The certificates that the configuration names."""

import ssl

from beamprof._agent.config.model import Config
from beamprof._base.errors import ConfigError

CURE = "Give the authority that signed it as otlp_certificate, and use a host name that it lists"


def context(config: Config) -> ssl.SSLContext:
    """Reads the files anew, since certificates are renewed while an agent runs."""
    try:
        result = ssl.create_default_context(cafile=config.otlp_certificate)
    except OSError as error:
        raise ConfigError(f"otlp_certificate {config.otlp_certificate}: {_why(error)}") from None
    if certificate := config.otlp_client_certificate:
        try:
            # Without a password, OpenSSL would ask the terminal for one.
            result.load_cert_chain(certificate, config.otlp_client_key, password="")
        except OSError as error:
            files = (
                f"otlp_client_certificate {certificate}, otlp_client_key {config.otlp_client_key}"
            )
            raise ConfigError(f"{files}: {_why(error)}") from None
    return result


def refuse_unused(config: Config) -> None:
    """Whoever gives a certificate does not expect profiles to go out in the clear."""
    if config.otlp_certificate or config.otlp_client_certificate:
        raise ConfigError(
            "a certificate is set, but the endpoint has no TLS. Start it with https://"
        )


def _why(error: OSError) -> str:
    if not isinstance(error, ssl.SSLError):
        return error.strerror or str(error)
    if error.reason == "KEY_VALUES_MISMATCH":
        return "the key is not that of the certificate"
    return "it must be in PEM format, and not encrypted"
