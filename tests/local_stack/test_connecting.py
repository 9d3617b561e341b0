"""Finding a broker, and trusting its certificate."""

import socket
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ontick.infra import kafka
from ontick.infra.settings import Settings
from ontick.infra.topics import admin_client


async def test_every_client_starts_past_addresses_that_accept_and_never_answer(servers):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        settings = Settings(kafka=",".join([address] * 20 + [servers.kafka]))
        async with (
            kafka.producer(settings) as producer,
            kafka.consumer(settings) as consumer,
            admin_client(settings) as admin,
        ):
            for client in (producer.client, consumer._client, admin._client):
                assert len(client.cluster.brokers()) == 1


def bare_certificate(name, key, issuer, issuer_key, extension):
    """With no key identifiers and no key usage."""
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder(
            x509.Name.from_rfc4514_string(f"CN={issuer}"),
            x509.Name.from_rfc4514_string(f"CN={name}"),
            key.public_key(),
            x509.random_serial_number(),
            now - timedelta(days=1),
            now + timedelta(days=1),
        )
        .add_extension(extension, critical=name == issuer)
        .sign(issuer_key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )


def shake_hands(client_context, server_context, host):
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = client_context.wrap_bio(down, up, server_hostname=host)
    server = server_context.wrap_bio(up, down, server_side=True)
    for side in (client, server, client, server):
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return client.getpeercert()


def test_an_authority_with_no_key_identifier_is_trusted_on_every_python(tmp_path, monkeypatch):
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    authority, broker = tmp_path / "ca.pem", tmp_path / "broker.pem"
    authority.write_bytes(
        bare_certificate("ca", authority_key, "ca", authority_key, x509.BasicConstraints(True, 0))
    )
    names = x509.SubjectAlternativeName([x509.DNSName("kafka")])
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    broker.write_bytes(
        key.private_bytes(pem, pkcs8, serialization.NoEncryption())
        + bare_certificate("kafka", key, "ca", authority_key, names)
    )
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(broker)

    def as_python_3_13(*, cafile, default=ssl.create_default_context):
        context = default(cafile=cafile)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    with pytest.raises(ssl.SSLCertVerificationError, match="Authority Key Identifier"):
        shake_hands(as_python_3_13(cafile=authority), server, "kafka")
    monkeypatch.setattr(ssl, "create_default_context", as_python_3_13)
    settings = Settings(kafka_security_protocol="SSL", kafka_ca_file=authority)
    ours = kafka.client_options(settings)["ssl_context"]
    assert shake_hands(ours, server, "kafka")
    with pytest.raises(ssl.SSLCertVerificationError, match="Hostname mismatch"):
        shake_hands(ours, server, "impostor")
