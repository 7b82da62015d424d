import csv
import io
import unicodedata
from pathlib import Path

import fsspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distrep.errors import InputError
from distrep.sources.items import Item, Region
from distrep.sources.naming import numbered_apart
from distrep.sources.numerals import parse_number, parse_seconds
from distrep.sources.source import read_source
from distrep.sources.spreadsheets import MAX_BYTES

CLEAN = """\
path,label,split,group,start,end,x,y,width,height
año/a b.mp4,café,train,g1,1.5,61.125,10,20,1280,720
b.jpg,007,test,g2,,,,,,
b.jpg,NA,train,g2,,,,,,
"""
BOX = Region(10, 20, 1280, 720)
CLEAN_ITEMS = [
    ("año/a b.mp4#t=1.5,61.125&xywh=10,20,1280,720", "café", "train", "g1", 1.5, 61.125, BOX),
    ("b.jpg", "007", "test", "g2", None, None, None),
    ("b.jpg (2)", "NA", "train", "g2", None, None, None),
]
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace("1.5", "1,5").replace("61.125", "61,125")
SAME_AS_CLEAN = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1280", "1.280"),
    "thousands commas": CLEAN.replace("1280", '"1,280"'),
    "spaces": CLEAN.replace(",", " , "),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "windows paths": CLEAN.replace("año/", ".\\año\\"),
    "header case": HEADER.upper() + "\n" + BODY,
    "header units": CLEAN.replace("start", "Start time (s)").replace("width", "Width [px]"),
    "title": 'sep=,\n"Clips; by path, 2024\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "short rows": CLEAN.replace(",,,,,,", ""),
    "repeated header": CLEAN + HEADER,
    "clock times": CLEAN.replace("1.5", "0:01.5").replace("61.125", "00:01:01.125"),
    "blanks from R": CLEAN.replace(",,,,,,", ",NA" * 6),
    "val": CLEAN.replace("test", "Val"),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
}


def read(content, labelled=True, url="memory://data/set/m.csv"):
    data = content.encode() if isinstance(content, str) else content
    fsspec.url_to_fs(url)[0].pipe_file(url, data)
    return read_source(url, labelled=labelled).items


@pytest.mark.parametrize("content", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_saved_in_any_usual_way(content):
    items = read(content)
    assert [(item.id, *item[3:9]) for item in items] == CLEAN_ITEMS
    assert unicodedata.normalize("NFC", items[0].url) == "memory://data/set/año/a b.mp4"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header with a 'path' column"),
        ("a.jpg,cat\n", "no header with a 'path' column"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0", "not text"),
        ("path,label\n", "no items"),
        ("path,class\na,b\n", "no 'label' column"),
        ("path,label,Label\na,b,c\n", "two columns are named 'label'"),
        ("path,label,start (ms)\na,b,1\n", "must be in s, not ms"),
        ("Title\npath,label\n\na,b\nc,\n", "row 5: the label is blank"),
        ("path,label\n,b\n", "row 2: the path is blank"),
        ('path,label\na,"b\nc"\n', "row 2: label .* line break"),
        ('path,label\na,b\nc,"d\ne,f\n', "row 3: a quote is misplaced"),
        ("path,label,end\na,b,1,5\n", "row 2: it has 4 cells and the header has 3"),
        ("path,label\nC:\\set\\a.jpg,b\n", "row 2: .* Windows drive"),
        ("path,label,id\na,b,1\nc,d,1\n", "row 3: id '1' is already that of row 2"),
        ("path,label,split\na,b,test\nc,d,\n", "row 3: the split is blank"),
        ("path,label,split\na,b,tset\n", "row 2: split 'tset' is not train, test or val"),
        ("path;label;end\na;b;1,500\n", "row 2: end '1,500' is ambiguous; write 1500 or 1,5000"),
        ("path;label;end\na;b;1.500\n", "ambiguous"),
        ("path,label,end\na,b,inf\n", "row 2: end 'inf' is not a number"),
        ("path,label,end\na,b,1:75\n", "not a time"),
        ("path,label,start\na,b,-1\n", "negative"),
        ("path,label,start,end\na,b,2,2\n", "row 2: the end, 2 s, is not after the start"),
        ("path,label,x,y,w,h\na,b,1,1,5,5\n", "row 2: a region needs .* no width"),
        ("path,label,x,y,width,height\na,b,0,0,.5,.5\n", "1 pixel or more"),
    ],
)
def test_refused_with_the_file_the_row_and_the_cause(content, message):
    with pytest.raises(InputError, match=rf"m\.csv.*{message}"):
        read(content)


def test_workbooks_and_huge_files_are_refused_unread(tmp_path):
    for name, message in [("m.xlsx", "save the sheet as"), ("m.csv", "past the limit")]:
        with (tmp_path / name).open("wb") as file:
            file.truncate(MAX_BYTES + 1)
        with pytest.raises(InputError, match=message):
            read_source(tmp_path / name, labelled=True)


def test_likely_slips_are_pointed_out(caplog):
    items = read("path,label,gruop\na,café,1\nb,Café,2\n".encode("cp1252"))
    assert [item.label for item in items] == ["café", "Café"]
    for warning in ("read as Windows-1252", "not used: 'gruop'", "'café' and 'Café'"):
        assert warning in caplog.text


def test_paths_are_relative_absolute_or_urls(tmp_path):
    signed = "https://ann:hush@host/c.jpg?signature=hush"
    items = read(f"path\na.jpg\n{tmp_path}/b.jpg\n/b.jpg\n{signed}\n", False, f"{tmp_path}/m.csv")
    assert [item[:3] for item in items] == [
        ("a.jpg", "a.jpg", f"{tmp_path}/a.jpg"),
        ("b.jpg", f"{tmp_path}/b.jpg", f"{tmp_path}/b.jpg"),
        ("/b.jpg", "/b.jpg", "/b.jpg"),
        ("https://host/c.jpg", "https://host/c.jpg", signed),
    ]
    assert read("path\n../a.jpg\n", labelled=False)[0].url == "memory://data/a.jpg"


def test_given_ids_are_kept_and_blank_ones_avoid_them():
    assert [item.id for item in read("id,path,label\n,a,x\na,b,x\n")] == ["a (2)", "a"]


def test_from_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    item = Item("a.jpg", "a.jpg", f"{tmp_path}/a.jpg", "7")
    assert read_source([Path("a.jpg")], labelled=False).items == [item._replace(label=None)]
    assert read_source(zip(["a.jpg"], [7], strict=True), labelled=True).items == [item]
    assert read_source([{"Path": "a.jpg", "label": 7, "end": None}], labelled=True).items == [item]
    full = Item("first", "a.mp4", "/a.mp4", "run", "test", "ann", 1.125, 2.0, BOX)
    assert read_source([full], labelled=True).items == [full]
    for source, message in [(["a.jpg"], "no 'label'"), ([3], "row 0: not a"), (3, "not int")]:
        with pytest.raises(InputError, match=message):
            read_source(source, labelled=True)


def test_from_a_data_frame():
    pandas = pytest.importorskip("pandas")
    frame = pandas.read_csv(io.StringIO(CLEAN), keep_default_na=False, na_values="")
    frame.index = [5, 3, 9]
    for source in (frame, frame.convert_dtypes()):
        items = read_source(source, labelled=True).items
        assert [(item.id, *item[3:9]) for item in items] == CLEAN_ITEMS


names = st.text("abcé猫ж ,;'\"=", min_size=1, max_size=8).map(str.strip).filter(bool)


@given(
    st.lists(st.tuples(names, names), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_whatever_a_csv_writer_saves_comes_back(rows, separator, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("path", "label"), *rows])
    assert [(item.path, item.label) for item in read(text.getvalue().encode(encoding))] == rows


@given(st.integers(0, 10**10), st.sampled_from([",.", ".,", " ,", "'."]), st.integers(0, 3))
def test_numbers_in_any_locale(thousandths, marks, places):
    english = f"{thousandths / 1000:,.{places}f}"
    local = english.translate(str.maketrans(",.", marks))
    assert parse_number(local, marks[1]) == float(english.replace(",", ""))


@given(st.integers(0, 10**8))
def test_clock_times_equal_their_seconds(milliseconds):
    minutes, rest = divmod(milliseconds, 60_000)
    for clock in (f"{minutes}", f"{minutes // 60}:{minutes % 60:02}"):
        assert parse_seconds(f"{clock}:{rest / 1000:06.3f}", None) == milliseconds / 1000


@given(st.lists(st.sampled_from(["a", "a (2)", "a (3)", "a (2) (2)", "b"])))
def test_ids_are_distinct_and_later_rows_do_not_change_them(wanted):
    ids = numbered_apart(wanted)
    assert len(set(ids)) == len(wanted)
    assert numbered_apart(wanted[:-1]) == ids[:-1]


def test_joined_files_may_each_begin_with_a_byte_order_mark(tmp_path):
    parts = [f"path,label,split\r\n{name}.jpg,{name},train\r\n" for name in ("cat", "dog")]
    (tmp_path / "both.csv").write_bytes(b"".join(part.encode("utf-8-sig") for part in parts))
    items = read_source(tmp_path / "both.csv", labelled=True).items
    assert [item.label for item in items] == ["cat", "dog"]
