"""Every role against a broker that demands TLS and SASL, with only the documented rights."""

import json
import re
import secrets
from contextlib import ExitStack

import httpx
import psycopg
import pytest
import trustme
from aiosmtpd.controller import Controller
from confluent_kafka import admin
from cryptography.hazmat.primitives import serialization

from ontick.infra.local.broker import Kafka
from ontick.infra.local.ports import claim_port
from ontick.infra.postgres import connect
from ontick.services.web.tokens import make_token
from support.stack import Stack, running, until
from support.up import ROOT

MANUAL = "".join(page.read_text() for page in sorted((ROOT / "docs/operations").glob("*.md")))
ROLES = ["scheduler", "projector", "notifier", "provisioner", "web", "worker", "client"]
SCRAM = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
SETTINGS = """
[agents.burst]
driver = "command"
start = ["touch", "started"]
stop = ["true"]

[smtp]
url = "smtp://127.0.0.1:{port}"
"""


def section(title):
    return MANUAL.partition(f"\n## {title}\n")[2].partition("\n## ")[0]


def documented_acls(prefix):
    rows = re.findall(r"^\| (\w+) \| ([a-z ]+) \| (\w+) \| (`.*) \|$", section("Kafka ACLs"), re.M)
    for role, resource, operation, names in rows:
        for name in re.findall("`(.*?)`", names):
            for user in ROLES if role == "all" else [role]:
                yield admin.AclBinding(
                    resource.replace(" ", "_").upper(),
                    f"{prefix}.{name.rstrip('*')}",
                    "PREFIXED" if name.endswith("*") else "LITERAL",
                    f"User:{user}",
                    "*",
                    operation.replace("Configs", "_CONFIGS").upper(),
                    "ALLOW",
                )


def administer(address, operation, items):
    client = admin.AdminClient({"bootstrap.servers": address})
    for future in getattr(client, operation)(list(items)).values():
        future.result(60)


def credentials(role):
    return {"ONTICK_KAFKA_USERNAME": role, "ONTICK_KAFKA_PASSWORD": f"secret-of-{role}"}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """With a second, open listener, which only this file's set-up uses."""
    folder = tmp_path_factory.mktemp("secured")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "broker.pem").write_bytes(key + issued.cert_chain_pems[0].bytes())
    kafka, open_address = Kafka(folder), f"127.0.0.1:{claim_port()}"
    kafka.properties = {
        "listeners": f"CLIENT://{kafka.address},SETUP://{open_address},"
        f"CONTROLLER://127.0.0.1:{kafka.controller_port}",
        "listener.security.protocol.map": "CLIENT:SASL_SSL,SETUP:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "inter.broker.listener.name": "SETUP",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": "broker.pem",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.client.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    with running(kafka):
        users = [
            admin.UserScramCredentialUpsertion(role, SCRAM, f"secret-of-{role}".encode())
            for role in ROLES
        ]
        administer(open_address, "alter_user_scram_credentials", users)
        yield kafka, open_address


@pytest.fixture
def secured(broker, database_url, tmp_path):
    kafka, open_address = broker
    stack = Stack(kafka.address, database_url, tmp_path)
    stack.env |= credentials("client") | {
        "ONTICK_KAFKA_SECURITY_PROTOCOL": "SASL_SSL",
        "ONTICK_KAFKA_SASL_MECHANISM": "SCRAM-SHA-512",
        "ONTICK_KAFKA_CA_FILE": str(kafka.folder / "ca.pem"),
        "ONTICK_SNAPSHOT_EVENTS": "5",
    }
    administer(open_address, "create_acls", documented_acls(stack.prefix))
    yield stack
    stack.close()


@pytest.fixture
def mailbox():
    class Keeper(list):
        port = claim_port()

        async def handle_DATA(self, server, session, envelope):  # noqa: N802
            self.append(envelope.rcpt_tos)
            return "250 OK"

    keeper = Keeper()
    server = Controller(keeper, hostname="127.0.0.1", port=keeper.port, ready_timeout=60)
    server.start()
    yield keeper
    server.stop()


def get(port, path, **options):
    try:
        return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False, timeout=60, **options)
    except httpx.ConnectError:
        return httpx.Response(503)


async def test_every_role_works_with_its_own_rights(secured, mailbox):
    (secured.dir / "ontick.toml").write_text(SETTINGS.format(port=mailbox.port))
    web, health = claim_port(), {role: claim_port() for role in ROLES[:-1]}
    for role, port in health.items():
        command = ["worker"] if role == "worker" else ["serve", role, "--port", web]
        process = secured.start(*command, "--health-port", port, env=credentials(role))
        if role == "scheduler":
            process.wait_until(lambda port=port: get(port, "/readyz").is_success)
    await until(lambda: all(get(port, "/readyz").is_success for port in health.values()))

    failing = {"kind": "query", "sql": "select nothing", "notify": ["ana@example.com"]}
    jobs = [
        {"id": "fine", "kind": "task", "handler": "noop"},
        {"id": "failing", "after_any": ["fine"], **failing},
        {"id": "elastic", "kind": "task", "handler": "noop", "agent": "burst", "cron": "* * * * *"},
    ]
    agents = [{"id": "burst", "kind": "elastic"}]
    (secured.dir / "jobs.json").write_text(json.dumps({"agents": agents, "jobs": jobs}))
    for command in (["apply", "jobs.json"], ["run", "fine", "--wait"]):
        done = secured.cli(*command)
        assert done.returncode == 0, done.stderr
    await until(lambda: mailbox == [["ana@example.com"]])
    await until((secured.dir / "started").exists)
    await until(lambda: secured.sql("select from ontick.runs where status = 'failed'"))

    async with connect(secured.settings) as database:
        _, token = await make_token(database, org="default", user="ana", role="admin")
    bearer = {"Authorization": f"Bearer {token}"}
    answer = httpx.post(
        f"http://127.0.0.1:{web}/api/v1/orgs/default/commands",
        json={"type": "job.run", "job_id": "fine"},
        headers=bearer,
        trust_env=False,
        timeout=60,
    )
    assert answer.json()["ok"]
    assert get(web, "/api/v1/orgs/default/forecast", headers=bearer).status_code == 200
    assert secured.cli("rebuild", env=credentials("projector")).returncode == 0
    await until(lambda: "ontick_snapshots_total 0" not in get(health["scheduler"], "/metrics").text)

    logs = secured.logs(lines=10_000)
    assert "secret-of" not in logs
    assert "Authorization" not in logs
    exported = "".join(get(port, "/metrics").text for port in health.values())
    names = set(re.findall(r"^# TYPE (ontick_\w+)", exported, re.M))
    documented = set(re.findall(r"`(ontick_\w+)`", section("Metrics")))
    assert {name for name in names if not name.endswith("_created")} <= documented


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ({"ONTICK_KAFKA_PASSWORD": "wrong"}, "invalid credentials"),
        ({"ONTICK_KAFKA_CA_FILE": ""}, "certificate verify failed"),
        ({"ONTICK_KAFKA_SECURITY_PROTOCOL": "PLAINTEXT"}, "cannot reach Kafka"),
    ],
)
def test_a_client_that_the_broker_refuses_says_why(secured, mistake, named):
    done = secured.cli("run", "anything", env=mistake)
    assert done.returncode == 1
    assert named in done.stderr
    assert "Traceback" not in done.stderr


async def test_the_documented_reader_sees_the_views_and_nothing_else(stack):
    stack.serve("scheduler", "projector")
    async with stack.client() as client:
        job = {"id": "one", "kind": "task", "handler": "noop", "cron": "@daily"}
        await client.send({"type": "job.put", "job": job}, timeout=90)
    await until(lambda: stack.sql("select from ontick.jobs"))
    reader = f"reader_{secrets.token_hex(4)}"
    grants = re.search("```sql(.*?)```", section("A read-only database role"), re.S)[1]
    url = re.sub("//.*@", f"//{reader}:change-me@", stack.database_url)
    with ExitStack() as cleanup:
        owner = cleanup.enter_context(psycopg.connect(stack.database_url, autocommit=True))
        owner.execute(grants.replace("ontick_reader", reader))
        cleanup.callback(owner.execute, f"drop owned by {reader}; drop role {reader}")
        assert stack.cli("rebuild").returncode == 0
        for command in (["jobs"], ["runs"], ["queue"], ["why", "one"]):
            done = stack.cli(*command, env={"ONTICK_DATABASE_URL": url})
            assert done.returncode == 0, done.stderr
        with psycopg.connect(url) as database, pytest.raises(psycopg.errors.InsufficientPrivilege):
            database.execute("delete from ontick_data.migrations")
