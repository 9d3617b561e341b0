"""Reading secrets, and masking them however they are written."""

import json
import random
from urllib.parse import quote, quote_plus

import pytest

from ontick import OntickError, Settings
from ontick.services.worker.attempt_log import MAX_LINE_CHARACTERS, AttemptLog
from ontick.services.worker.secret_sources import read_secrets


def secrets_of(tmp_path, content, **settings):
    (tmp_path / "key").write_bytes(content)
    given = {"secrets": {"key": {"file": "key"}}, "config": tmp_path / "ontick.toml"}
    return read_secrets(Settings.model_validate(given | settings), "default")


@pytest.mark.parametrize("content", [b" p w", b" p w\n", b"\xef\xbb\xbf p w \r\n \r\n"])
def test_a_file_gives_its_text_without_what_an_editor_adds(tmp_path, content):
    assert secrets_of(tmp_path, content).get("key") == " p w"


@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"\n", "is empty"), ("pw".encode("utf-16"), "not UTF-8"), (b"x" * 70_000, "over 64 KiB")],
    ids=["empty", "utf-16", "large"],
)
def test_a_secret_that_cannot_be_read_says_why(tmp_path, content, reason):
    with pytest.raises(OntickError, match=reason):
        secrets_of(tmp_path, content).get("key")


def test_an_org_gets_its_own_and_masks_what_it_could_see(tmp_path, monkeypatch):
    monkeypatch.setenv("THEIRS", "their-token")
    secrets = secrets_of(
        tmp_path,
        b"1234",
        orgs={"acme": {"secrets": {"token": {"env": "THEIRS"}}}},
        connections={
            "a": {"url": "postgresql://me:p%40ss-word@host/db"},
            "b": {"url": "postgresql://host/db?password=word-two&sslmode=require"},
        },
    )
    with pytest.raises(OntickError, match="no secret 'token'"):
        secrets.get("token")
    text = "their-token p@ss-word p%40ss-word p@ss-word-two pin=1234 912345 me@host"
    assert secrets.mask(text) == "*** *** *** *** pin=*** 912345 me@host"
    assert secrets.are_in({"a": [{"pin": 1234}]}) and secrets.are_in({"word-two": None})
    assert not secrets.are_in({"rows": 12345})


def test_the_workers_own_credentials_are_masked_in_its_environment(tmp_path, monkeypatch):
    variables = {
        "ONTICK_KAFKA_PASSWORD": "for-kafka",
        "PGPASSWORD": "for-libpq",
        "ONTICK_DATABASE_URL": "postgresql://ontick:ontick@host/ontick",
        "ONTICK_SMTP_URL": "smtp://host",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    text = " ".join([*variables.values(), "/data/ontick"])
    assert secrets_of(tmp_path, b"key").mask(text) == "*** *** *** smtp://host /data/ontick"


@pytest.mark.parametrize("seed", range(20))
def test_no_part_of_a_secret_survives_any_way_of_splitting_it(tmp_path, seed):
    rng = random.Random(seed)
    secret = rng.choice(["QQé/\\'Q Q\"QQ", '{\r\n "QQ": "Q+Q",\r\n "k": "QQQQ"\r\n}', "Q" * 20_000])
    forms = [secret, quote(secret), quote_plus(secret), json.dumps(secret), repr(secret)]
    gaps = ["\n", " ", "." * (MAX_LINE_CHARACTERS - rng.randrange(12))]
    data = "".join(rng.choice(gaps) + rng.choice(forms) for _ in range(12)).encode()
    log = AttemptLog(secrets_of(tmp_path, secret.encode()))
    while data:
        size = rng.choice((1, 3, 7, 4000, 16_000))
        log.write(data[:size])
        data = data[size:]
    log.close()
    text = "".join(text for _, text in log.take()[0])
    assert "Q" not in text + log.last_lines() and "***" in text
    assert max(map(len, text.split("\n"))) <= MAX_LINE_CHARACTERS
