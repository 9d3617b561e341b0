"""Every role against a broker that demands TLS and SASL, with only the documented rights."""

import json
import re
import secrets
import time
from base64 import b64decode, urlsafe_b64encode
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from unittest import mock
from urllib.parse import parse_qsl

import httpx
import psycopg
import pytest
import trustme
from aiosmtpd.controller import Controller
from confluent_kafka import admin
from cryptography.hazmat.primitives import serialization

from ontick.infra.errors import OntickError
from ontick.infra.kafka import producer
from ontick.infra.local.broker import Kafka
from ontick.infra.local.ports import claim_port
from ontick.infra.postgres import connect
from ontick.infra.settings import Settings
from ontick.infra.topic_checks import check_topics
from ontick.infra.topics import open_topics
from ontick.services.scheduler.transaction import fencing_writer
from ontick.services.web.tokens import make_token
from support.hung import losing_markers, readable, write
from support.stack import Stack, running, until
from support.up import ROOT
from support.worker import fake_scheduler

MANUAL = "".join(page.read_text() for page in sorted((ROOT / "docs/operations").glob("*.md")))
ROLES = ["scheduler", "projector", "notifier", "provisioner", "web", "worker", "client"]
USERS = [*ROLES, "backup", "restore"]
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
            for user in USERS if role == "all" else [role]:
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
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
        # With no more than this, Kafka takes unsigned tokens.
        "listener.name.client.oauthbearer.sasl.jaas.config": (
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
            ' unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";'
        ),
        "listener.name.client.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    with running(kafka):
        users = [
            admin.UserScramCredentialUpsertion(role, SCRAM, f"secret-of-{role}".encode())
            for role in USERS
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


async def test_every_role_works_with_its_own_rights(secured, broker, mailbox):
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
    await until(lambda: secured.sql("select from ontick.run_logs where text ~ 'select nothing'"))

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
    new_prefix = f"new-{secured.prefix}"
    administer(broker[1], "create_acls", documented_acls(new_prefix))
    for role, prefix in (("backup", secured.prefix), ("restore", new_prefix)):
        done = secured.cli(role, "copy", env=credentials(role) | {"ONTICK_PREFIX": prefix})
        assert done.returncode == 0, done.stderr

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


def as_role(stack, role, **more):
    stack.env |= credentials(role) | more
    return stack.settings


async def test_a_worker_with_the_first_releases_rights_runs_jobs_and_shows_their_logs(
    secured, broker
):
    secured.prefix = secured.env["ONTICK_PREFIX"] = f"old-{secured.prefix}"
    first = [acl for acl in documented_acls(secured.prefix) if not acl.name.endswith(".logs")]
    administer(broker[1], "create_acls", first)
    open_settings = Settings(kafka=broker[1], prefix=secured.prefix, partitions=1)
    async with fake_scheduler(open_settings) as scheduler:
        worker = secured.worker(env=credentials("worker"))
        for name in ("one", "two"):
            await scheduler.start(**{name: {"kind": "query", "sql": f"select '{name}'"}})
            assert (await scheduler.outcome(name)).status == "succeeded"
            await until(lambda name=name: f"select '{name}'" in worker.log)
    assert worker.log.count(f"lacks the right to Write {secured.prefix}.logs") == 1

    # A role that is upgraded before the scheduler finds no such topic, and may not make it.
    administer(broker[1], "delete_topics", [f"{secured.prefix}.logs"])
    client = admin.AdminClient({"bootstrap.servers": broker[1]})
    await until(lambda: f"{secured.prefix}.logs" not in client.list_topics(timeout=60).topics)
    assert (await open_topics(as_role(secured, "worker"))).partitions == 1


async def test_the_first_releases_rights_run_a_scheduler_which_names_what_a_mend_lacks(
    secured, broker, caplog
):
    open_address, secured.prefix = broker[1], f"old-{secured.prefix}"
    settings = as_role(secured, "scheduler", ONTICK_PREFIX=secured.prefix, ONTICK_PARTITIONS="1")
    documented = [acl for acl in documented_acls(secured.prefix) if "scheduler" in acl.principal]
    first = [
        acl
        for acl in documented
        if acl.operation != admin.AclOperation.DESCRIBE_CONFIGS
        and (
            acl.operation != admin.AclOperation.READ
            or acl.name.endswith(("commands", "events", "snapshots"))
        )
    ]
    commands = f"{secured.prefix}.commands", "LITERAL", "User:scheduler", "*"
    first.append(admin.AclBinding("TOPIC", *commands, "DESCRIBE_CONFIGS", "ALLOW"))
    administer(open_address, "create_acls", first)
    topics = await open_topics(settings)
    await check_topics(settings, topics)
    assert "--operation DescribeConfigs" in caplog.text

    async def starts():
        async with fencing_writer(settings, topics, 0) as writer:
            return await writer.commit({("events", 0): [(None, b"new")]})

    for value, commit in ((b"committed", True), (b"aborted", False)):
        with losing_markers(open_address):
            async with fencing_writer(settings, topics, 0) as old:
                await write(
                    old._client, topics, value, marked=["events"], lost=["work"], commit=commit
                )
        if commit:
            with pytest.raises(
                OntickError, match=r"hanging.*\.work.*kafka-acls.sh .* Read --topic"
            ):
                await starts()
            administer(open_address, "create_acls", documented)
        await starts()
    found = await readable(Settings(kafka=open_address), topics, "events", "work")
    assert found == {"events": [b"committed", b"new", b"new"], "work": [b"committed"]}

    async with producer(settings, transactional_id=f"{secured.prefix}.scheduler.old") as expired:
        with losing_markers(open_address):
            await write(expired, topics, b"lost", lost=["events"], commit=False)
    with (
        mock.patch("ontick.infra.hung_transactions.ABANDONED_SECONDS", 0),
        pytest.raises(OntickError, match=r"kafka-transactions.sh .* abort .* --start-offset \d"),
    ):
        await starts()


@pytest.fixture
def token_server():
    """It gives the client `scheduler` a token for whatever scope it asks."""
    issued = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            client = b64decode(self.headers["Authorization"].split()[1])
            known = (client, form["grant_type"]) == (
                b"scheduler:secret-of-scheduler",
                "client_credentials",
            )
            claims = {"sub": "scheduler", "scope": form["scope"], "exp": time.time() + 600}
            parts = [json.dumps(each).encode() for each in ({"alg": "none"}, claims)]
            token = "".join(urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)
            issued.append(token)
            self.send_response(200 if known else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"access_token": token, "expires_in": 600}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/token", issued
        server.shutdown()


async def test_oauth_client_credentials_sign_in_and_each_refusal_is_named(secured, token_server):
    url, issued = token_server
    oauth = {
        "ONTICK_KAFKA_SASL_MECHANISM": "OAUTHBEARER",
        "ONTICK_KAFKA_OAUTH_URL": url,
        "ONTICK_KAFKA_OAUTH_SCOPE": "kafka",
        "ONTICK_KAFKA_OAUTH_EXTENSIONS": "logicalCluster=one, pool=two",
    }
    settings = as_role(secured, "scheduler", **oauth)
    async with fencing_writer(settings, await open_topics(settings), 0) as writer:
        await writer.commit({("events", 0): [(None, b"signed in")]})
    assert len(issued) == 1
    for mistake, named in [
        ({"ONTICK_KAFKA_PASSWORD": "wrong"}, "kafka_oauth_url answered 401"),
        ({"ONTICK_KAFKA_OAUTH_SCOPE": "mail"}, "the broker refused the credentials"),
        ({"ONTICK_KAFKA_OAUTH_URL": ""}, "needs kafka_oauth_url"),
        ({"ONTICK_KAFKA_OAUTH_EXTENSIONS": "pool"}, "name=value"),
    ]:
        with pytest.raises(OntickError, match=named):
            await open_topics(as_role(secured, "scheduler", **oauth | mistake))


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
