"""Reports to a folder, an SFTP server and an S3-compatible server."""

from concurrent.futures import ThreadPoolExecutor

import asyncssh
import pytest

from ontick.services.worker import extras
from ontick.services.worker.execution import RunFailed, Stopped
from support.receivers import HOST, closed_port, sftp_server
from support.reports import CSV, NAME, execution_of, finish, report, wait_for
from support.s3 import s3_server

ENDLESS = "select n, repeat('x', 1000) from range(1000000000000) t(n)"
# Over one part of a multipart upload.
LARGE = "select n, repeat('x', 1000) as text from range(10000) t(n)"


@pytest.fixture
def sftp(tmp_path):
    with sftp_server(tmp_path / "sftp") as server:
        yield server


@pytest.fixture
def s3(monkeypatch):
    with s3_server(monkeypatch) as server:
        yield server


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def objects(s3):
    listed = s3.client.list_objects_v2(Bucket=s3.bucket).get("Contents", [])
    return {
        each["Key"]: s3.client.get_object(Bucket=s3.bucket, Key=each["Key"])["Body"].read()
        for each in listed
    }


def stop_once(execution, probe):
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(finish, execution)
        try:
            seen = wait_for(probe)
        finally:
            execution.stop.request()
        assert isinstance(running.exception(), Stopped)
    return seen


@pytest.fixture(params=["file", "sftp"])
def store(request, tmp_path):
    """A destination's settings, and the folder behind it."""
    if request.param == "file":
        return {"url": f"file://{tmp_path}/my%20reports"}, tmp_path / "my reports"
    server = request.getfixturevalue("sftp")
    return server.settings, server.folder


def test_a_retry_replaces_the_file_and_a_dead_workers_draft(tmp_path, store):
    settings, folder = store
    report(tmp_path, settings, sql="select 'first try'")
    (folder / f".{NAME}.1.part").write_text("half")
    report(tmp_path, settings, run={"attempt": 2})
    assert files(folder) == {NAME: CSV}


def test_a_stream_shows_no_file_until_it_is_whole_and_a_stop_leaves_none(tmp_path, store):
    settings, folder = store
    execution = execution_of(tmp_path, settings, sql=ENDLESS, limit=None)
    seen = stop_once(execution, lambda: [p.name for p in folder.glob("*") if p.stat().st_size])
    assert seen == [f".{NAME}.1.part"]
    assert files(folder) == {}


def test_no_name_leads_out_of_the_folder(tmp_path):
    report(tmp_path, id="..", name="../../x", subject="/etc/x", run={"run_id": "../r"})
    [path] = (path for path in tmp_path.rglob("*") if path.is_file())
    assert path.parent == tmp_path / "out"
    assert path.name.startswith("report_2026-11-02_")


def test_a_folder_that_cannot_be_made_is_the_reason(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(RunFailed, match=r"cannot write to .*out") as failure:
        report(tmp_path)
    assert failure.value.code == "delivery"


def test_a_destination_serves_only_its_orgs(tmp_path):
    with pytest.raises(RunFailed, match="no such destination for the org default"):
        report(tmp_path, {"url": "file:out", "orgs": ["acme"]})


def test_sftp_with_a_key_and_known_hosts(tmp_path, sftp):
    sftp.client_key.write_private_key(tmp_path / "id", "pkcs8-pem", "phrase")
    (tmp_path / "hosts").write_text(f"[{HOST}]:{sftp.port} {sftp.host_key}\n")
    url = f"sftp://drop@{HOST}:{sftp.port}/~/daily"
    settings = {"url": url, "key_file": "id", "key_passphrase": "phrase", "known_hosts": "hosts"}
    report(tmp_path, settings)
    assert files(sftp.root / "daily") == {NAME: CSV}


def test_sftp_gives_no_password_to_an_unknown_host(tmp_path, sftp):
    other = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
    (tmp_path / "empty").touch()
    for trust in ({"host_key": other}, {"known_hosts": "empty"}, {"known_hosts": "absent"}):
        with pytest.raises(RunFailed, match="host key") as failure:
            report(tmp_path, {"url": sftp.settings["url"]} | trust)
        assert "tried" not in str(failure.value)
    assert sftp.logins == 0


def test_sftp_tries_a_wrong_password_once(tmp_path, sftp):
    with pytest.raises(RunFailed, match=r"refused the user's password or key$"):
        report(tmp_path, sftp.settings | {"password": "wrong"})
    assert sftp.logins <= 2, "as a password and as an answer to a prompt"


def test_a_stream_that_is_cut_off_starts_again(tmp_path, sftp):
    def hang_up(connection):
        sftp.on_write = None
        connection.abort()

    sftp.on_write = hang_up
    outcome = report(tmp_path, sftp.settings, sql=LARGE, limit=None)
    [content] = files(sftp.folder).values()
    assert (sftp.logins, outcome.row_count, content.count(b"\n")) == (2, 10000, 10001)


def test_s3_is_tried_again_when_busy(tmp_path, s3):
    s3.busy = 2
    report(tmp_path, s3.settings)
    assert objects(s3) == {f"daily/{NAME}": CSV}


def test_a_stream_reaches_s3_in_parts_of_one_size(tmp_path, s3):
    s3.settings |= {"url": f"s3://{s3.bucket}", "part_mib": 5}
    report(tmp_path, s3.settings, sql=LARGE.replace("10000", "12000"), limit=None)
    assert objects(s3)[NAME].split()[1:] == [b"%d,%s" % (n, b"x" * 1000) for n in range(12000)]
    parts = [s3.client.head_object(Bucket=s3.bucket, Key=NAME, PartNumber=n) for n in (1, 2, 3)]
    sizes = [part["ContentLength"] for part in parts]
    assert sizes == [5 << 20, 5 << 20, len(objects(s3)[NAME]) - (10 << 20)]


def test_a_file_with_too_many_parts_for_s3_names_the_setting(tmp_path, s3, monkeypatch):
    monkeypatch.setattr("ontick.services.worker.destinations.s3.MAX_PARTS", 1)
    with pytest.raises(RunFailed, match="raise the destination's part_mib from 8"):
        report(tmp_path, s3.settings, sql=LARGE, limit=None)
    assert not s3.client.list_multipart_uploads(Bucket=s3.bucket).get("Uploads")


def test_a_stopped_upload_to_s3_is_aborted(tmp_path, s3):
    def uploads():
        return s3.client.list_multipart_uploads(Bucket=s3.bucket).get("Uploads")

    stop_once(execution_of(tmp_path, s3.settings, sql=ENDLESS, limit=None), uploads)
    wait_for(lambda: not uploads())
    assert objects(s3) == {}


def test_s3_failures_give_their_reason(tmp_path, s3):
    with pytest.raises(RunFailed, match=r"S3 answered NoSuchBucket: [^(]*$"):
        report(tmp_path, s3.settings | {"url": "s3://absent"})
    with closed_port() as port, pytest.raises(RunFailed, match=r"refused \(tried 4 times\)"):
        report(tmp_path, s3.settings | {"endpoint_url": f"http://{HOST}:{port}"})


@pytest.mark.parametrize("extra", ["sftp", "s3"])
def test_a_missing_extra_is_named(tmp_path, request, monkeypatch, extra):
    monkeypatch.setattr(extras, "find_spec", lambda module: None)
    with pytest.raises(RunFailed, match=rf"pip install 'ontick\[{extra}\]'"):
        report(tmp_path, request.getfixturevalue(extra).settings)
