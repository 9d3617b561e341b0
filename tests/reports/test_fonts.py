"""Where the fonts of a PDF come from."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from ontick.services.worker.execution import RunFailed
from ontick.services.worker.formats import fonts
from support.reports import execution_of, finish, written


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """The system's font folder, which is empty, as is the cache."""
    monkeypatch.setenv("ONTICK_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("ONTICK_FETCH_PROGRAMS", raising=False)
    monkeypatch.setattr(fonts, "SYSTEM_FOLDERS", [str(tmp_path / "system")])
    (tmp_path / "system").mkdir()
    return tmp_path / "system"


def test_only_what_the_text_needs_and_the_machine_lacks_is_fetched_and_only_once(machine):
    fetched, cjk = [], machine.parent / "cache/font-ttf-noto-cjk"

    def fetch(package):
        fetched.append(package)
        (cjk / "fonts").mkdir(parents=True)
        (cjk / "fonts/NotoSansCJKsc-VF.ttf").touch()
        (cjk / ".complete").touch()

    for name in ("NotoSans-Regular.ttf", "NotoSansThai[wght].ttf"):
        (machine / name).touch()
    assert fonts.font_folders("Zoë · — … Выручка ไทย", None, fetch) == ([machine], [])
    assert fetched == []
    for text in ("売上高", "매출"):
        assert fonts.font_folders(text, None, fetch) == ([cjk / "fonts", machine], [])
    assert fetched == ["font-ttf-noto-cjk"]


def test_a_folder_of_fonts_is_used_alone_and_what_it_lacks_is_said(tmp_path):
    def render(**job):
        execution = execution_of(tmp_path, format="pdf", **job)
        settings = execution.settings.model_copy(update={"fonts_dir": Path("mine")})
        return finish(replace(execution, settings=settings))

    with pytest.raises(RunFailed, match=r"fonts_dir, .*mine, does not hold Noto Sans"):
        render()

    (tmp_path / "mine").mkdir()
    [folder], _ = fonts.font_folders("a", None, fonts.programs.fonts)
    for font in folder.glob("NotoSans[[-][RVw]*"):
        shutil.copy(font, tmp_path / "mine")
    outcome = render(sql="select 'Zoë 売上高' as a")
    [path] = (tmp_path / "out").iterdir()
    assert outcome.note == "The worker has no font for CJK characters."
    assert b"+NotoSans" in path.read_bytes() and b"+NotoSansCJK" not in path.read_bytes()


def test_a_fetch_that_fails_fails_the_run_with_the_cause(tmp_path, machine):
    (tmp_path / "cache").write_text("a file, where the cache's folder should be")
    with pytest.raises(RunFailed, match=r"cannot fetch the Noto fonts .* File exists"):
        written(tmp_path, format="pdf")


@pytest.mark.soak
def test_a_machine_with_no_fonts_fetches_them(tmp_path, machine):
    outcome, path = written(tmp_path, format="pdf", sql="select 'Zoë 売上高 ไทย राजस्व 😀' as a")
    assert outcome.note is None
    for font in (b"SansCJK", b"SansThai", b"SerifDevanagari"):
        assert b"+Noto" + font in path.read_bytes()
