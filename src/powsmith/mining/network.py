"""Failures of sockets and TLS, in words that say what to do."""

import ssl

from powsmith.mining.work import Refused, Unavailable


def explain(error: OSError) -> Unavailable:
    if isinstance(error, ssl.SSLCertVerificationError):
        return Refused(
            f"its certificate is not trusted ({error.verify_message}); if the operator publishes the"
            " certificate's SHA-256 fingerprint, pin that with --tls-fingerprint"
        )
    if isinstance(error, ssl.SSLError):
        return Unavailable(f"TLS failed ({error.reason or error}); does this port speak TLS?")
    if isinstance(error, ConnectionRefusedError):  # asyncio's own text hides the cause.
        return Unavailable("connection refused")
    return Unavailable(error.strerror or str(error) or "the connection was lost")


def wrong_certificate(fingerprint: bytes) -> Refused:
    return Refused(f"its certificate has the fingerprint {fingerprint.hex()}, not the pinned one")
