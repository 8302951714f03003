import gzip
import json
from itertools import islice

import pandas as pd
import pytest

from sacin.config import DataSettings
from sacin.data.corpus import read_corpus
from sacin.data.tables import read_table
from sacin.errors import SacinError

ROWS = [["fine, really", "007"], ["café; 好", "NA"], ["plain", "1.50"]]
CLEAN = 'text,label\n"fine, really",007\ncafé; 好,NA\nplain,1.50\n'
TABS = "text\tlabel\nfine, really\t007\ncafé; 好\tNA\nplain\t1.50\n"
OBJECTS = [{"text": text, "label": label} for text, label in ROWS]


def read(tmp_path, name, content, **settings):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_corpus(str(path), None, DataSettings(**settings)).parts["train"].to_numpy().tolist()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CLEAN),
        ("WINDOWS.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("mac.csv", CLEAN.replace("\n", "\r")),
        ("upper.csv", CLEAN.replace("text,label", " TEXT , Label")),
        ("spaced.csv", CLEAN.replace(",0", ", 0")),
        ("gaps.csv", CLEAN.replace("\n", "\n\n,\n")),
        ("title.csv", "Export of tickets\n\n" + CLEAN),
        ("padded_title.csv", "Export of tickets,\n,\n" + CLEAN),
        (
            "wide_title.csv",
            "Exported,today\n" + "".join(f"0,{row}\n" for row in CLEAN.splitlines()),
        ),
        ("spare_columns.csv", CLEAN.replace("\n", ",,\n")),
        ("joined.csv", CLEAN.replace("plain", "text,label\nplain")),
        ("semicolons.csv", 'text;label\nfine, really;007\n"café; 好";NA\nplain;1.50\n'),
        ("hint.csv", 'sep=;\ntext;label\nfine, really;007\n"café; 好";NA\nplain;1.50\n'),
        ("tabs.tsv", TABS),
        ("tabs.csv", "Tickets, all of them\n" + TABS),
        ("packed.csv.gz", gzip.compress(CLEAN.encode())),
        ("array.json", json.dumps(OBJECTS, indent=2)),
        ("lines.json", "\n\n".join(map(json.dumps, OBJECTS))),
        ("number.jsonl", "\n".join(map(json.dumps, OBJECTS)).replace('"1.50"', "1.50")),
        ("table.parquet", pd.DataFrame(OBJECTS).to_parquet()),
    ],
    ids=lambda value: value if "\n" not in str(value) and len(value) < 20 else "",
)
def test_respellings_give_the_same_rows(tmp_path, name, content):
    assert read(tmp_path, name, content) == ROWS


def test_the_only_column_of_prose_is_the_text(tmp_path):
    content = "id,opened,Issue,label\nT-1,2020-01-01 10:00,it broke,a\n"
    assert read(tmp_path, "tickets.csv", content) == [["it broke", "a"]]


def test_literal_quotes_in_tsv_merge_no_rows(tmp_path):
    rows = [['"opens here', "a"], ["between", "b"], ['closes here"', "a"]]
    content = "text\tlabel\n" + "".join("\t".join(row) + "\n" for row in rows)
    assert read(tmp_path, "literal.tsv", content) == rows


def test_quoted_tsv_is_unquoted(tmp_path):
    assert read(tmp_path, "a.tsv", 'text\tlabel\n"say ""hi"""\ta\n') == [['say "hi"', "a"]]
    content = 'text\tlabel\n"two\nlines"\ta\nplain\tb\n'
    assert read(tmp_path, "b.tsv", content) == [["two\nlines", "a"], ["plain", "b"]]


def test_settings_settle_what_a_file_does_not_say(tmp_path):
    content = "a,x,café\n".encode("cp1252")
    settings = {
        "column_names": ["kind", "q", "r"],
        "text_columns": ["r", "q"],
        "label_column": "KIND",
    }
    assert read(tmp_path, "bare.csv", content, encoding="cp1252", **settings) == [
        ["café", "x", "a"]
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.csv", "", "no rows"),
        ("header.csv", "text,label\n", "no rows"),
        ("bare.csv", "some text,a\nmore text,b\n", "data.column_names"),
        ("surplus.csv", "text,label\nfine,a\nnot, fine,b\nfine,a\n", "line 3 has 3 fields"),
        ("short.csv", "text,label\nfine,a\nshort\nfine,a\n", "line 3 has 1 fields"),
        ("open.csv", 'text,label\nfine,a\n"never closed,b\nfine,a\n', "line 3 has a quote"),
        ("western.csv", "text,label\ncafé,a\n".encode("cp1252"), "data.encoding"),
        (
            "unclear.csv",
            "subject,detail,label\nx y,y z,a\n",
            "'subject', 'detail'.*data.text_columns",
        ),
        ("no_text.csv", "id,label\nT-1,a\nT-2,b\n", "data.text_columns"),
        ("twice.csv", "text,label,Label\nx,a,b\n", "data.label_column"),
        ("broken.jsonl", '{"text": "a", "label": 1}\n{"text"\n', "line 3"),
        ("broken.csv.gz", b"\x1f\x8b\x08", "cannot read"),
        ("broken.parquet", b"PAR1", "cannot read"),
        ("sheet.xlsx", b"PK", "must end in"),
    ],
)
def test_unclear_files_are_refused_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(SacinError, match=message):
        read(tmp_path, name, content)


def test_lines_of_text_keep_empty_ones_and_split_only_at_line_ends(tmp_path):
    path = tmp_path / "lines.txt"
    path.write_bytes("one\r\n\r\ntwo\u2028still, two\n".encode())
    assert read_table(path).column("text") == ["one", "", "two\u2028still, two"]


@pytest.mark.parametrize(
    ("name", "header", "line", "fault"),
    [
        ("a.csv", "id,text\n", '1,"some, words"\n', "1,2,3\n"),
        ("a.tsv", "id\ttext\n", "1\tsome, words\n", "1\t2\t3\n"),
        ("a.jsonl", "\n", '{"id": 1, "text": "some, words"}\n', "{]\n"),
    ],
)
def test_rows_after_the_first_are_read_on_demand(tmp_path, name, header, line, fault):
    (tmp_path / name).write_text(header + line * 20_000 + fault + line)
    table = read_table(tmp_path / name, first_rows=10)
    rows = table.rows + list(islice(table.unread, 19_990))
    assert (len(table.rows), rows) == (10, [["1", "some, words"]] * 20_000)
    with pytest.raises(SacinError, match="line 20002 "):
        next(table.unread)


def test_a_literal_quote_late_in_a_tsv_makes_all_its_quotes_literal(tmp_path):
    (tmp_path / "a.tsv").write_text('id\ttext\n1\t"a"\n' + "2\tb\n" * 5000 + '3\t"c\n4\td"\n')
    table = read_table(tmp_path / "a.tsv", first_rows=10)
    assert [table.rows[0], *list(table.unread)[-2:]] == [["1", '"a"'], ["3", '"c'], ["4", 'd"']]


def test_json_values_that_span_lines_are_whole_in_a_large_file(tmp_path):
    objects = [{"text": f"row {number}", "label": "a"} for number in range(10_000)]
    content = "".join(json.dumps(value, indent=2) for value in objects)
    assert read(tmp_path, "a.json", content) == [list(value.values()) for value in objects]
