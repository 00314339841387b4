"""TLS for the loopback servers."""

import hashlib
import ssl

import trustme


def certified(name):
    """An authority, a server's context that insists on SNI, and its certificate's fingerprint."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate = authority.issue_cert(name)
    certificate.configure_cert(context)
    context.sni_callback = lambda _, asked, __: None if asked else ssl.ALERT_DESCRIPTION_UNRECOGNIZED_NAME
    der = ssl.PEM_cert_to_DER_cert(certificate.cert_chain_pems[0].bytes().decode())
    return authority, context, hashlib.sha256(der).digest()
