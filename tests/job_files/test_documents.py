import pytest

from ontick.infra.errors import OntickError
from ontick.services.manifest import documents, read_documents


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, name="f.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_documents(name)

    return read


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("22:00", "22:00"),
        ("no", "no"),
        ("on", "on"),
        ("2027-01-31", "2027-01-31"),
        ("1_000", "1_000"),
        ("010", 10),
        ("0o10", 8),
        ("0x1F", 31),
        ("-1.5e3", -1500.0),
        ("True", True),
        ("~", None),
        ("", None),
        ("'true'", "true"),
        ("!!str 12", "12"),
        ("|\n  12\n", "12\n"),
        ("{1: a, null: b}", {"1": "a", "null": "b"}),
    ],
)
def test_yaml_is_version_1_2(read, text, value):
    (document,) = read(f"key: {text}")
    assert document.value == {"key": value}
    assert type(document.value["key"]) is type(value)


def test_own_keys_win_over_merged_ones_and_each_keeps_its_line(read):
    (document,) = read("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 3\n  <<: [*a, *b]\n")
    assert document.value["c"] == {"x": 3, "y": 1, "z": 2}
    assert [document.line(["c", key]) for key in "xyz"] == [4, 1, 2]


def test_empty_documents_are_left_out_and_lines_count_from_the_top(read):
    first, second = read("%YAML 1.2\n---\na: 1\n---\n# nothing\n---\nb:\n  - x\n  - y\n...\n")
    assert (first.line(["a"]), second.line(["b", 1]), second.line(["b", 7, "z"])) == (3, 9, 7)


def test_lines_in_json(read):
    text = '\n{"a": [{}, [], "],\\"{",\n\t{"b":\n1,\n"\\u00e9": "\\ud83d\\ude00"}],\n"c": null}'
    (document,) = read(text, "f.json")
    assert document.value["a"][3]["é"] == "😀"
    paths = [], ["a", 2], ["a", 3], ["a", 3, "é"], ["c"], ["a", 3, "absent"]
    assert [document.line(path) for path in paths] == [2, 2, 3, 5, 6, 3]


@pytest.mark.parametrize("name", ["f.yaml", "f.json"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_editors_save_them(read, name, encoding, newline):
    (document,) = read('{\n"a": "é",\n"b": 1}\n'.replace("\n", newline).encode(encoding), name)
    assert (document.value, document.line(["b"])) == ({"a": "é", "b": 1}, 3)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.yaml", "a: 1\nb: 2\na: 3", "3: a: duplicate key; the first is on line 1"),
        ("f.yaml", "a: 1\ncron: */5 * * * *", "2: a value that starts with * must be in quotes"),
        ("f.yaml", "cron: * * * * *", "1: a value that starts with * must be in quotes"),
        ("f.yaml", "cron: @daily", "1: a value that starts with @ must be in quotes"),
        ("f.yaml", "a:\n\tb: 1", "2: YAML is indented with spaces"),
        ("f.yaml", "a: 1\nb: c: d", "2: not valid YAML: mapping values"),
        ("f.yaml", "a: 'open\nb: 1\n", "that began on line 1"),
        ("f.yaml", "a: 1\nb: \x07", "2: not valid YAML"),
        ("f.yaml", "a:\xa01\nb: 2", "no-break space"),
        ("f.json", "```json\n{}\n```", "remove the ```"),
        ("f.yaml", "a: {{ x }}", "1: a key must be text"),
        ("f.yaml", "a: !include b.yaml", "1: the tag !include is not supported"),
        ("f.yaml", "a: !!python/name:os.getcwd ''", "1: the tag !!python/name"),
        ("f.yaml", "a: .nan", "1: .nan is not a number"),
        ("f.yaml", "a: &a [*a]", "1: *a refers to no anchor"),
        ("f.yaml", "a: {<<: 1}", "1: << takes a mapping"),
        ("f.yaml", "[" * 100_000, "1: nesting is limited to 64"),
        ("f.yaml", "a: 1\nb: é".encode("latin-1"), "2: this is not UTF-8"),
        ("f.json", '[{"a": 1},\n{"a": 1,\n"a": 2}]', "3: a: duplicate key; the first is on line 2"),
        ("f.json", '{"a": [1,\n]}', "remove the comma"),
        ("f.json", '{\n// why\n"a": 1}', "2: not valid JSON: JSON has no comments"),
        ("f.json", '{"a": 1\n"b": 2}', "2: not valid JSON: expecting ','"),
        ("f.json", '{"a":\nNaN}', "2: NaN is not a number"),
        ("f.json", '{"a": 1e999}', "1: 1e999 is not a number"),
        ("f.json", '{"a": ' + "9" * 5000 + "}", "is not a number"),
        ("f.json", "[" * 100_000, "1: nesting is limited to 64"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_bad_syntax_names_the_line_and_the_cause(read, name, content, message):
    with pytest.raises(OntickError) as refused:
        read(content, name)
    assert str(refused.value).startswith(f"{name}:")
    assert message in str(refused.value)
    assert "\n" not in str(refused.value)


def test_aliases_cannot_multiply_without_bound(read):
    levels = [f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]" for n in range(12)]
    with pytest.raises(OntickError, match="aliases are limited"):
        read("\n".join(["a0: &a0 x", *levels]))


def test_a_file_that_is_too_big_missing_or_a_folder(read, monkeypatch):
    monkeypatch.setattr(documents, "MAX_FILE_BYTES", 1 << 20)
    with pytest.raises(OntickError, match="limited to 1 MiB"):
        read("#" * (1 << 21))
    with pytest.raises(OntickError, match=r"absent\.yaml: No such file"):
        read_documents("absent.yaml")
    with pytest.raises(OntickError, match="Is a directory"):
        read_documents(".")
