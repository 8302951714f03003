import csv
import gzip
import io
import json
import logging
import os
import random
import tarfile
import tracemalloc
import zipfile
from itertools import islice
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from sacin.config import DataSettings
from sacin.data import sources
from sacin.data.columns import rows_and_texts, shape_for_model
from sacin.data.corpus import read_corpus
from sacin.data.splits import cut
from sacin.data.tables import read_table
from sacin.errors import SacinError
from sacin.shape import Shape

ROWS = [["fine, really", "007"], ["café; 好", "NA"], ["plain", "1.50"]]
CLEAN = 'text,label\n"fine, really",007\ncafé; 好,NA\nplain,1.50\n'
TABS = "text\tlabel\nfine, really\t007\ncafé; 好\tNA\nplain\t1.50\n"
OBJECTS = [{"text": text, "label": label} for text, label in ROWS]


def corpus_of(tmp_path, name, content, **settings):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_corpus(str(path), None, DataSettings(**settings))


def read(*arguments, **settings):
    return corpus_of(*arguments, **settings).parts["train"].to_numpy().tolist()


def texts(tmp_path, name, content, trained_on=("text",), **settings):
    """What `sacin predict` would answer."""
    path, settings = tmp_path / name, DataSettings(**settings)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(path, settings, 1000, trained_on)
    shape = shape_for_model(table, settings.text_columns, Shape(list(trained_on)))
    return [text for _, text in rows_and_texts(table, shape)]


@pytest.fixture
def said():
    """The messages that a command would print."""
    messages, logger, handler = [], logging.getLogger("sacin.data"), logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    yield messages
    logger.removeHandler(handler)
    logger.setLevel(logging.NOTSET)


def name_alone(value):
    return value if isinstance(value, str) and "." in value and len(value) < 20 else ""


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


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
        ("wrapped.json", json.dumps({"version": 1, "data": OBJECTS})),
        ("response.json", json.dumps({"message": "all is well", "data": OBJECTS})),
        ("columns.json", pd.DataFrame(OBJECTS).to_json()),
        ("lines.txt", "\n".join(map(json.dumps, OBJECTS))),
        ("commas.txt", CLEAN),
        ("unicode_text.txt", TABS.replace("\n", "\r\n").encode("utf-16")),
        ("packed.zip", zipped({"a.csv": CLEAN, "__MACOSX/._a.csv": "x"})),
        ("book.xlsx", workbook(Tickets=[["text", "label"], *ROWS])),
        (
            "untidy.XLSX",
            workbook(
                Empty=[],
                Data=[["Export"], [], [None, "Text", "Label"], *([None, *row] for row in ROWS), []],
            ),
        ),
        ("table.parquet", pd.DataFrame(OBJECTS).to_parquet()),
    ],
    ids=name_alone,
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
        (
            "open.csv",
            'text,label\nfine,a\n"never closed,b\nfine,a\n',
            "line 3 has a quote.*data.quotes",
        ),
        ("merged.csv", 'text,label\nx,a\n"opens,b\ny,a\ncloses",a\nz,b\n', "line 3.*data.quotes"),
        (
            "mixed.csv",
            ("text,label\n" + "café 好,a\n" * 99_999).encode() + b"\xe9,b\n",
            "data.encoding",
        ),
        (
            "two.xlsx",
            workbook(A=[["text", "label"]], B=[["text", "label"]]),
            "data.sheet.*'A', 'B'",
        ),
        ("spoilt.csv", "text,label\n我的订单,a\n".encode() + b"\xff,b\n", "not utf-8"),
        ("slides.pptx", b"PK", "data.format.*Python"),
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
        ("sheet.xlsx", b"PK", "damaged"),
        ("pairs.json", '[["it broke", "a"]]', "Python"),
        ("chat.jsonl", '{"messages": [{"role": "user", "content": "it broke"}]}', "Python"),
        ("at_sign.txt", "it broke@a\nit works@b\n", "data.separator"),
        (
            "short_text.csv",
            "John Poe,Target\n" + "it broke,Target\nfine,Shop\n" * 9,
            "column_names",
        ),
    ],
    ids=name_alone,
)
def test_unclear_files_are_refused_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(SacinError, match=message):
        read(tmp_path, name, content)


def test_lines_of_text_keep_empty_ones_and_split_only_at_line_ends(tmp_path):
    path = tmp_path / "lines.txt"
    path.write_bytes("one\r\n\r\ntwo\u2028still, two\n".encode())
    assert read_table(path, DataSettings()).column("text") == ["one", "", "two\u2028still, two"]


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
    table = read_table(tmp_path / name, DataSettings(), first_rows=10)
    rows = table.rows + list(islice(table.unread, 19_990))
    assert (len(table.rows), rows) == (10, [["1", "some, words"]] * 20_000)
    with pytest.raises(SacinError, match="line 20002 "):
        next(table.unread)


def test_a_literal_quote_late_in_a_tsv_makes_all_its_quotes_literal(tmp_path):
    (tmp_path / "a.tsv").write_text('id\ttext\n1\t"a"\n' + "2\tb\n" * 5000 + '3\t"c\n4\td"\n')
    table = read_table(tmp_path / "a.tsv", DataSettings(), first_rows=10)
    assert [table.rows[0], *list(table.unread)[-2:]] == [["1", '"a"'], ["3", '"c'], ["4", 'd"']]


def test_a_tsv_in_a_pipe_is_not_held_whole_so_a_stray_quote_needs_the_setting():
    def rows(**settings):
        reader, writer = os.pipe()
        os.write(writer, b'id\ttext\n1\t"a" b\n')
        os.close(writer)
        with os.fdopen(reader):
            return read_table(Path(f"/dev/fd/{reader}"), DataSettings(**settings), 10).rows

    with pytest.raises(SacinError, match=r"line 2 .*data\.quotes=literal"):
        rows()
    assert rows(quotes="literal") == [["1", '"a" b']]


def test_json_values_that_span_lines_are_whole_in_a_large_file(tmp_path):
    objects = [{"text": f"row {number}", "label": "a"} for number in range(10_000)]
    content = "".join(json.dumps(value, indent=2) for value in objects)
    assert read(tmp_path, "a.json", content) == [list(value.values()) for value in objects]


@pytest.mark.parametrize(
    ("encoding", "written"),
    [
        ("cp1252", ["It’s broken – again", "The café owes me €5"]),
        ("cp1252", ["plain"] * 60_000 + ["Die Größe stimmt nicht, bitte zurückschicken"]),
        ("cp1252", ["café"]),
        ("gbk", ["我的订单还没有发货", "发票抬头写错了"]),
        ("gbk", ["an ordinary line of English"] * 50 + ["我的订单还没有发货"]),
        ("big5", ["我的訂單還沒有發貨", "請問如何申請退款"]),
        ("cp1250", ["Nie działa mi płatność kartą", "Dziękuję za szybką odpowiedź"]),
        ("cp1256", ["شكرا جزيلا على الخدمة", "لم يصل الطلب حتى الآن"]),
        ("cp1251", ["Мой заказ не пришёл", "Верните деньги"]),
        ("utf-8", ["a\0b", "é"]),
        ("utf-8", ["a\0b"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_encodings_need_no_setting(tmp_path, encoding, written):
    content = "text;label\r\n" + "".join(f"{text};a\r\n" for text in written)
    pairs = zip(read(tmp_path, "a.csv", content.encode(encoding)), written, strict=True)
    assert [(row, text) for row, text in pairs if row != [text, "a"]] == []


def test_a_workbooks_numbers_are_labels_as_they_were_typed(tmp_path):
    rows = [["text", "label"], ["a", 1], ["b", 2.5], ["c", True], [12, "007"]]
    expected = [["a", "1"], ["b", "2.5"], ["c", "TRUE"], ["12", "007"]]
    assert read(tmp_path, "a.xlsx", workbook(A=[["text", "label"]], B=rows), sheet="b") == expected


def test_a_table_with_no_header_keeps_its_first_row(tmp_path):
    body = "a body that is a good deal longer than its title"
    content = "".join(f"{n % 2},title {n},{body}\n" for n in range(6))
    assert read(tmp_path, "a.csv", content) == [
        [f"title {n}\n{body}", str(n % 2)] for n in range(6)
    ]
    assert read(tmp_path, "a.csv", content, text_columns=2)[0] == ["title 0", "0"]


@pytest.mark.parametrize(
    ("settings", "first"),
    [
        ({}, ["Late\nWhere is it", "post"]),
        ({"join_text": False}, ["Late", "Where is it", "post"]),
        ({"text_columns": ["subject", "body"]}, ["Late", "Where is it", "post"]),
        ({"text_columns": ["id", "subject", "body"]}, ["0\nLate\nWhere is it", "post"]),
    ],
)
def test_subject_and_body_are_joined_or_a_pair(tmp_path, settings, first):
    rows = (f"{n},2024-01-0{n % 2},Late,Where is it,{('post', 'tax')[n % 2]}\n" for n in range(4))
    content = "ID,Opened,Subject,Body,Queue\n" + "".join(rows)
    assert read(tmp_path, "a.csv", content, **settings)[0] == first


def test_a_header_is_kept_though_its_words_recur_below(tmp_path):
    content, named = (
        "mail,spam\nbuy now,spam\nhello,ham\n",
        {"text_columns": "mail", "label_column": "spam"},
    )
    assert read(tmp_path, "a.csv", content, **named) == [["buy now", "spam"], ["hello", "ham"]]
    for content in ("Issue\nlate\ncomment\n", "Export\n\nIssue\nlate\ncomment\n"):
        assert texts(tmp_path, "b.csv", content, text_columns="issue") == ["late", "comment"]
    assert texts(tmp_path, "b.csv", "Issue\nlate\n", trained_on=["issue"]) == ["late"]


def test_quotes_can_be_declared_literal(tmp_path):
    content = 'text,label\n"opens,b\ncloses",a\n'
    assert read(tmp_path, "a.csv", content, quotes="literal") == [['"opens', "b"], ['closes"', "a"]]


def test_each_row_left_out_is_counted(tmp_path):
    content = "id,text,label\n1,fine,a\n2,,\n,,\nid,text,label\n3,,a\n4,fine too,\n"
    summary = cut(corpus_of(tmp_path, "a.csv", content), DataSettings()).summary
    assert summary["left_out"] == {
        "an empty row": 1,
        "the header again": 1,
        "no label": 2,
        "no text": 1,
    }


def test_a_folder_for_each_class(tmp_path):
    files = {"mail/007/a.txt": "café", "mail/NA/b.txt": "two\nlines", "mail/NA/.DS_Store": "x"}
    files["mail/README"] = "notes"
    expected = [["café", "007"], ["two\nlines", "NA"], ["notes", ""]]
    assert read(tmp_path, "mail.zip", zipped(files)) == expected
    zipfile.ZipFile(tmp_path / "mail.zip").extractall(tmp_path)
    with tarfile.open(tmp_path / "mail.tar.gz", "w:gz") as tar:
        tar.add(tmp_path / "mail", "mail")
    for name in ("mail", "mail.tar.gz"):
        train = read_corpus(str(tmp_path / name), None, DataSettings()).parts["train"]
        assert train.to_numpy().tolist() == expected
    with pytest.raises(SacinError, match="side by side"):
        read(tmp_path, "split.zip", zipped({"train/a/1": "x", "test/a/1": "y"}))


@pytest.mark.parametrize(
    ("limit", "value", "line"),
    [
        ("MAX_TABLE_BYTES", 2**22, b"some text,a\n"),
        ("MAX_TABLE_ROWS", 2**18, b"some text,a\n"),
        ("MAX_LINE_CHARACTERS", 2**18, b"no line end "),
    ],
)
def test_a_limit_holds_before_memory_goes(tmp_path, monkeypatch, limit, value, line):
    monkeypatch.setattr(sources, limit, value)
    content = gzip.compress("text,label\ncafé,a\n".encode() + line * 2**19)
    tracemalloc.start()
    try:
        with pytest.raises(SacinError, match="holds over"):
            read(tmp_path, "a.csv.gz", content)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_a_stray_cell_is_named_before_the_sheet_is_loaded(tmp_path):
    book = openpyxl.load_workbook(io.BytesIO(workbook(A=[["text"], ["it broke"]])))
    book["A"]["AB90000"].number_format = "0.0"  # a format alone takes no memory
    book.save(file := io.BytesIO())
    assert texts(tmp_path, "a.xlsx", file.getvalue()) == ["it broke"]
    book["A"]["AB90000"] = " "
    book.save(file := io.BytesIO())
    with pytest.raises(SacinError, match=r"stray cell.*AB90000"):
        texts(tmp_path, "a.xlsx", file.getvalue())


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "entities.csv",
            "text\nplain\na &amp; b\nc &amp; d\n",
            ["plain", "a &amp; b", "c &amp; d"],
        ),
        ("bars.csv", "text\na|b\nc|d\n", ["a|b", "c|d"]),
        ("unnamed.csv", "id,text,\n0,it broke,seen\n1,fine,seen\n", ["it broke", "fine"]),
        ("trailing.csv", "id,text,\n0,it broke\n1,fine\n", ["it broke", "fine"]),
        ("excel.txt", 'text\r\n"a ""b"", c"\r\n"d\ne"\r\n'.encode("utf-16"), ['a "b", c', "d\ne"]),
        ("first.txt", "Title, author and year\nHi, you\n", ["Title, author and year", "Hi, you"]),
        ("nested.jsonl", '{"text": "a", "replies": [{"text": "b"}, {"text": "c"}]}', ["a"]),
        ("nested.json", '{"text": "a", "replies": [{"text": "b"}, {"text": "c"}]}', ["a"]),
        ("titled.txt", "Export of tickets\nid,text\n1,it broke\n", ["it broke"]),
        ("own_key.jsonl", '{"tweet": "it broke"}\n{"tweet": null}', ["it broke", ""]),
        ("fasttext.txt", "__label__a it broke\nno label\n", ["it broke", "no label"]),
    ],
    ids=name_alone,
)
def test_the_plain_reading_wins(tmp_path, name, content, expected):
    assert texts(tmp_path, name, content) == expected


@pytest.mark.parametrize(
    ("name", "content", "message", "settings", "last"),
    [
        (
            "empty.csv",
            "id,description,comment\n0,it broke,\n1,it is late,ok\n2,it works,\n",
            "data.text_columns",
            {"text_columns": "description"},
            "it works",
        ),
        (
            "bare.csv",
            "the spy was good,comment\nit is late,question\n" * 2,
            "data.column_names",
            {"column_names": ["text", "label"]},
            "it is late",
        ),
        (
            "commas.csv",
            "id,text\n1,fine\n2,late, sadly\n",
            "line 3.*data.quotes=literal",
            {"quotes": "literal"},
            "late, sadly",
        ),
        (
            "notes.xlsx",
            workbook(Notes=[["Comment"], ["made on Monday"]], Data=[["tweet"], ["it broke"]]),
            "data.sheet.*'Notes', 'Data'",
            {"sheet": "data", "text_columns": "tweet"},
            "it broke",
        ),
        (
            "accent.csv",
            "text\nplain\ntrès bien\n".encode("cp1252"),
            "data.encoding",
            {"encoding": "cp1252"},
            "très bien",
        ),
        (
            "colons.csv",
            "id::text\n1::late: sadly\n",
            "data.column_names",
            {"separator": "::"},
            "late: sadly",
        ),
    ],
    ids=name_alone,
)
def test_the_setting_that_a_refusal_names_works(tmp_path, name, content, message, settings, last):
    with pytest.raises(SacinError, match=message):
        texts(tmp_path, name, content)
    assert texts(tmp_path, name, content, **settings)[-1] == last


@pytest.mark.parametrize("good", [1, 1000])
def test_a_record_that_lacks_the_texts_key_is_not_an_empty_text(tmp_path, good):
    with pytest.raises(SacinError, match=f"record {good + 1} .* lacks"):
        texts(tmp_path, "a.jsonl", '{"text": "a"}\n' * good + '{"Text": "b"}\n')


def test_the_format_makes_a_document_of_a_file_named_as_json_lines(tmp_path):
    assert read(tmp_path, "a.jsonl", json.dumps({"data": OBJECTS}), format="json") == ROWS


def test_a_separator_makes_a_table_of_lines(tmp_path):
    content = "the clock works well .@praise\nthe mug is broken .@fault\n"
    content += "it is good@praise\nit is bad@fault\n"
    assert read(tmp_path, "a.txt", content, separator="@")[:2] == [
        ["the clock works well .", "praise"],
        ["the mug is broken .", "fault"],
    ]


def test_a_first_row_is_data_though_its_label_is_a_usual_name(tmp_path):
    content = "card 4111 was declined,Target\n" + "it broke,Target\nit works,Market\nok,Market\n"
    corpus = corpus_of(tmp_path, "a.csv", content)
    assert (corpus.shape.columns, corpus.label_columns) == (["1"], ["2"])
    assert corpus.parts["train"]["text"][0] == "card 4111 was declined"


def test_what_is_not_read_is_counted_aloud(tmp_path, said):
    rows = "".join(f"{'ab'[n % 2]},item {n},,\n" for n in range(20)) + "a,it rattles, and more,\n"
    corpus = corpus_of(tmp_path, "a.csv", "c1,c2,,\n" + rows)
    assert (corpus.shape.columns, corpus.label_columns) == (["c2"], ["c1"])
    texts(tmp_path, "b.csv", "Export\n\n" + CLEAN)
    texts(tmp_path, "c.jsonl", '{"text": "a", "id": 1}\n' * 1000 + '{"text": "a", "note": 1}')
    assert [message.split(",")[0] for message in said if "reading" not in message] == [
        "1 rows have text in a column with no name",
        "2 lines above the header are left out",
        "1 records have a key that the first ones lack",
    ]


def test_a_header_among_the_rows_is_pointed_out(tmp_path, said):
    rows = [f"{n % 3 * 2},the clock number {n}\n" for n in range(30)]
    corpus = corpus_of(tmp_path, "a.csv", "".join([*rows[:3], "polarity,tweet\n", *rows[3:]]))
    assert cut(corpus, DataSettings()).labels == ["0", "2", "4"]
    assert "row 4 is unlike the rest" in said[0]


PIECES = [*",;|\t\n\"' ", "\r\n", '""', ", ", "the spy", "it was so good", "é", "好", "7", "NA"]
NAMES = ["text", "label", "id", "comment", "title", "Target", "sentence"]


def random_table(draw):
    """Give a header that may name the text, or be missing, and rows of arbitrary text."""

    def cell():
        if draw.random() < 0.15:
            return draw.choice(NAMES)
        return "".join(draw.choices(PIECES, k=draw.randint(0, 6)))

    kinds = {"id": lambda: str(draw.randrange(999)), "label": lambda: draw.choice(["pos", "neg"])}
    others = draw.sample(["id", "label", "notes", "sent by"], draw.randint(0, 3))
    header = [draw.choice(["text", "Text", "sentence", "comment", "blurb"]), *others]
    draw.shuffle(header)
    rows = [[kinds.get(name, cell)() for name in header] for _ in range(draw.choice([1, 2, 5, 30]))]
    return header if draw.random() < 0.8 else None, rows


def write_with_csv(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, "excel-tab" if path.suffix == ".tsv" else "excel")
        writer.writerows([header, *rows] if header else rows)


def write_with_pandas(path, header, rows):
    separator = "\t" if path.suffix == ".tsv" else ","
    pd.DataFrame(rows, columns=header).to_csv(path, sep=separator, index=False, header=bool(header))


def write_with_openpyxl(path, header, rows):
    for row in rows:  # XML has one kind of line break, and openpyxl loses a cell of only spaces
        row[:] = [cell.replace("\r", "") if cell.strip() else "" for cell in row]
    rows[0][0], rows[-1][-1] = rows[0][0] or "x", rows[-1][-1] or "x"  # a sheet has no empty edge
    path.write_bytes(workbook(A=[header, *rows] if header else rows))


@pytest.mark.parametrize(
    ("name", "write", "tables"),
    [
        ("a.csv", write_with_csv, 400),
        ("a.tsv", write_with_csv, 400),
        ("b.csv", write_with_pandas, 100),
        ("b.tsv", write_with_pandas, 100),
        ("a.xlsx", write_with_openpyxl, 80),
    ],
)
def test_a_table_of_arbitrary_text_is_read_exactly_or_refused(tmp_path, name, write, tables):
    for seed in range(tables):
        header, rows = random_table(random.Random(f"{name} {seed}"))
        write(tmp_path / name, header, rows)
        try:
            table = read_table(tmp_path / name, DataSettings())
        except SacinError:
            assert not header or "blurb" in header, seed
            continue
        top = next((cells for cells in ({*map(str.strip, r)} - {""} for r in rows) if cells), set())
        if not header and top & {*NAMES}:
            continue  # the same bytes as a table that has a header
        assert (table.names if table.has_header else None, table.rows) == (header, rows), seed


@pytest.mark.parametrize(
    ("name", "rows", "labels"),
    [
        ("ag_news_test.csv", 7600, 4),
        ("ag_news_float_labels.csv", 5000, 4),
        ("ag_news_array.json", 4000, 4),
        ("tnews_lines.json", 1098, None),
        ("toutiao_train.csv", 5000, 15),
        ("toutiao_test.csv", 999, None),
        ("weibo_tabs.csv", 11_999, 2),
        ("sst2_unlabelled.tsv", 1821, 0),
    ],
)
def test_files_as_other_people_saved_them(name, rows, labels):
    path = Path(os.environ.get("SACIN_MIRROR", "absent"), "as_saved", name)
    if not path.exists():
        pytest.skip("needs as_saved/ in SACIN_MIRROR")
    settings = DataSettings(labels="optional" if labels == 0 else "required")
    summary = cut(read_corpus(str(path), None, settings), settings).summary
    assert (summary["rows"], summary["multi_label"]) == (rows, False)
    assert labels in (None, len(summary["labels"]))
