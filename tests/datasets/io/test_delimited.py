import numpy as np
import pandas as pd
import pytest

from gequiv.datasets.io.reading import read_table
from gequiv.errors import InputError
from tests.datasets.helpers import whole

HEADER = "left,right,load\n"
BODY = "0.5,-1.25,3\n1200.5,2,4\n0.001,7.75,5\n8,9,6\n"
CLEAN = HEADER + BODY
X, Y = [[0.5, -1.25], [1200.5, 2], [0.001, 7.75], [8, 9]], [[3], [4], [5], [6]]


def each_line(template, text=CLEAN):
    return "".join(template.format(line, at) + "\n" for at, line in enumerate(text.splitlines()))


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned": each_line("  {} ").replace(",", "    "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": each_line('"{}"').replace(",", '","').replace(".", ","),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "german thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "fortran": CLEAN.replace("0.001", "1.0D-03"),
    "typeset minus": CLEAN.replace("-", "\u2212"),
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": "\n\n" + each_line("{}\n  \n,,"),
    "title": "Run 7\nExported: 2024-01-31\n\n" + CLEAN,
    "title that is a number": "2031\n" + CLEAN,
    "padded title": "Run 7,,\n,,\n" + CLEAN,
    "title as wide as the table": "Arm, bench 2, March\n\n" + CLEAN,
    "comments": "# made by sim, version 2, today\n" + HEADER + "# warm\n" + BODY,
    "savetxt": "# " + CLEAN.replace(",", " "),
    "spaces and case": " Left , RIGHT,  Load \n" + BODY,
    "trailing separators": each_line("{},"),
    "trailing separators below": HEADER + each_line("{},", BODY),
    "margin": each_line(",{}"),
    "row numbers": "," + HEADER + each_line("{1},{0}", BODY),
    "joined files": CLEAN.replace("0.001", HEADER + "0.001"),
    "no last newline": CLEAN.strip(),
    "comment with commas": CLEAN.replace("0.001", "# again, slower, and, later, warm\n0.001"),
    "comment with no space": CLEAN.replace("0.001", "#again\n0.001"),
    "comment with a quote": CLEAN.replace("0.001", '# the 5" arm\n0.001'),
    "comment as wide as a row": CLEAN.replace("0.001", "#cold,slow,dry\n0.001"),
    "row commented out": CLEAN.replace("0.001", "#1,2,3\n# 4,5,6\n0.001"),
    "comment among spaces": CLEAN.replace("0.001", "  # restart here\n0.001").replace(",", " "),
    "comment after a tab": CLEAN.replace("0.001", "\t#1,2,3\n0.001"),
    "comment quoted by a spreadsheet": CLEAN.replace("0.001", '"# cold, slow",,\n0.001'),
    "pandas with spaces": " left right load\n" + each_line("{1} {0}", BODY).replace(",", " "),
    "savetxt with a footer": "# " + CLEAN.replace(",", " ") + "# that is all there is\n",
    "joined savetxt": "# " + CLEAN.replace("0.001", f"# {HEADER}0.001").replace(",", " "),
    "write.table": '"left" "right" "load"\n' + each_line('"{1}" {0}', BODY).replace(",", " "),
    "row numbers twice": ",Unnamed: 0," + HEADER + each_line("{1},{1},{0}", BODY),
    "row numbers thrice": ",Unnamed: 0.1,Unnamed: 0," + HEADER + each_line("{1},{1},{1},{0}", BODY),
    "row numbers that restart": "," + HEADER + each_line("{1},{0}", BODY).replace("\n2,", "\n0,"),
}


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return tmp_path / "t.csv"

    return save


@pytest.mark.parametrize("name", SAVED)
def test_each_way_of_saving_gives_the_clean_rows(saved, name):
    dataset = whole(saved(SAVED[name]), targets=["load"])
    assert [part.tolist() for part in dataset.pool[:2]] == [X, Y]
    assert dataset.fingerprint == whole((X, Y)).fingerprint
    unaided = read_table(saved(SAVED[name], "utf-16"))
    assert [column.lower() for column in unaided.columns] == ["left", "right", "load"]


@pytest.mark.parametrize("above", ["", "A title\n\n", "# made by sim\n"])
def test_no_header(saved, above):
    assert whole(saved(above + BODY), targets=["column3"]).pool[0].tolist() == X
    with pytest.raises(InputError, match="no header line.*column1 to column3"):
        whole(saved(BODY), targets=["load"])


def test_a_first_row_with_a_gap_is_not_a_title(saved):
    with pytest.raises(InputError, match="line 1 .*'column2'.*missing"):
        whole(saved("1.5,,\n" + BODY), targets=["column3"])


def test_headers_made_of_numbers(saved):
    assert read_table(saved("0,1,2\n" + BODY)).columns == ["0", "1", "2"]
    assert len(whole(saved("400,410,420\n" + BODY), targets=["420"]).pool[0]) == 4
    assert len(whole(saved("400,410,420\n" + BODY), targets=["column3"]).pool[0]) == 5


def test_tables_of_text_with_and_without_a_header(saved):
    body = "x,o,won\no,x,lost\nx,x,won\no,o,lost\n" * 3
    assert read_table(saved("1,2,result\n" + body)).columns == ["1", "2", "result"]
    assert len(read_table(saved(body)).frame) == 12


def test_every_digit_is_read(saved):
    values = np.random.default_rng(0).normal(size=(200, 2)) * [1e-300, 1e17]
    text = pd.DataFrame(values, columns=["a", "y"]).to_csv(index=False)
    for form in (text, text.replace(",", ";").replace(".", ",")):
        assert np.array_equal(np.hstack(whole(saved(form), targets=["y"]).pool[:2]), values)


def test_an_ambiguous_mark_is_asked_about(saved):
    path = saved("a;y\n1,234;1\n2,500;2\n")
    with pytest.raises(InputError, match="line 2: '1,234' is ambiguous.*data.decimal"):
        whole(path, targets=["y"])
    assert whole(path, targets=["y"], decimal=",").pool[0].ravel().tolist() == [1.234, 2.5]
    assert whole(path, targets=["y"], decimal=".").pool[0].ravel().tolist() == [1234, 2500]


def test_overrides(saved):
    path = saved("1:2:3\nшип:b:y\n" + BODY.replace(",", ":"), "cp1251")
    dataset = whole(path, targets=["y"], separator=":", encoding="cp1251", header=2)
    assert dataset.schema.inputs == ["шип", "b"]
    assert dataset.pool[0].tolist() == X
    assert len(whole(saved("0,1,2\n" + BODY), targets=["column3"], header=False).pool[0]) == 5


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        (HEADER, "no rows of data"),
        (
            "Title\n\n" + CLEAN.replace("7.75", ""),
            r"line 6 \(data row 3\), column 'right'.*missing",
        ),
        (CLEAN.replace("7.75", "NaN"), "line 4 .*'right'.*missing.*NaN"),
        (CLEAN.replace("7.75", "-inf"), "line 4 .*'right'.*not a finite number"),
        (CLEAN.replace("7.75", "7.7S"), "line 4 .*'right': '7.7S' is not a number.*drop_bad_rows"),
        (CLEAN.replace("7.75", '"7,75"'), "line 4 .*data.decimal"),
        (CLEAN.replace("7.75,5", "7.75"), "line 4 is short.*'load'.*missing"),
        (CLEAN.replace("7.75", "7,75"), "line 4 has more cells"),
        (CLEAN + BODY * 100 + "1,2,3,4,5,6\n", "line 406 has more cells"),
        (HEADER + each_line("{},1", BODY), "line 2 has more cells"),
        (HEADER + "1,5,2,5,3,5\n" * 3, "line 2 has more cells.*decimal commas"),
        (CLEAN.replace("8,9", "9" * 400 + ",9"), "line 5 .*not a finite number"),
        (CLEAN.replace("8,9", '"8,9'), "line 5.*quotation mark"),
        (HEADER + "m,m,kg\n" + BODY, "line 2 .*'m' is not a number"),
        (HEADER + each_line("${}", BODY), "line 2 .*'left'.*without units or symbols"),
        (CLEAN.replace("right", "left"), "more than one column named 'left'"),
        ("id," + HEADER + each_line("r{1},{0}", BODY) + "Total,1,2,3\n", "line 6.*summary"),
        ('note,load\n"two\nlines",1\nb,2\nb,\n', r"line 5 \(data row 3\)"),
    ],
)
def test_faults_are_placed(saved, text, words):
    with pytest.raises(InputError, match=words):
        whole(saved(text), targets=["load"])


def test_a_bad_cell_deep_in_a_long_file(saved):
    path = saved(CLEAN + BODY * 70_000 + "1,oops,3\n")
    with pytest.raises(InputError, match=r"line 280006 \(data row 280005\), column 'right'"):
        whole(path, targets=["load"])


def test_bad_rows_are_dropped_on_request_and_counted(saved):
    path = saved(HEADER + "1,?,3\n" + BODY + "1,2,\n")
    dataset = whole(path, targets=["load"], drop_bad_rows=True)
    assert dataset.pool[0].tolist() == X
    assert "Dropped 2 of 6 rows" in dataset.notes[0]
    assert (
        len(whole(saved(HEADER + "1,?,3\n" + BODY), targets=["load"], ignore=["right"]).pool[0])
        == 5
    )


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
def test_a_short_row_is_refused_though_its_last_column_is_ignored(saved, separator):
    path = saved("a,b,y,sd\n1,2,3,0.1\n4,6,0.2\n7,8,9,0.3\n".replace(",", separator))
    with pytest.raises(InputError, match="line 3 is short: it has 3 of 4 cells"):
        whole(path, targets=["y"], ignore=["sd"])
    dataset = whole(path, targets=["y"], ignore=["sd"], drop_bad_rows=True)
    assert dataset.pool.x.tolist() == [[1, 2], [7, 8]]
    assert dataset.files[0].skipped["short"].first == [3]


def test_an_empty_cell_or_a_missing_remark_is_no_short_row(saved):
    for text in ("a,y,last\n1,2,0.1\n3,4,\n", "a,y,last\n1,2,cold\n3,4\n"):
        assert whole(saved(text), targets=["y"], ignore=["last"]).pool.x.tolist() == [[1], [3]]


@pytest.mark.parametrize("mark", ["# ", "#"])
def test_a_row_commented_out_is_skipped_though_its_first_column_is_ignored(saved, mark):
    path = saved(f"tag,a,y\nA,1,2\n{mark}B,50,60\nC,3,4\n")
    dataset = whole(path, targets=["y"], ignore=["tag"])
    assert dataset.pool.x.tolist() == [[1], [3]]
    assert "1 commented-out row(s), from line 3" in dataset.notes[0]
    assert len(whole(path, targets=["y"], ignore=["tag"], comments=False).pool.x) == 3


def test_labels_that_begin_with_a_hash(saved):
    colours = "hue,y\n#f00,1\n#0f0,2\n#f00,3\n"
    assert whole(saved(colours), targets=["y"]).schema.features == ["hue=#0f0", "hue=#f00"]
    path = saved(colours + "none,4\n")
    with pytest.raises(InputError, match="line 2 .*comment or a row.*data.comments"):
        whole(path, targets=["y"])
    assert len(whole(path, targets=["y"], comments=False).pool.x) == 4
    assert len(whole(path, targets=["y"], comments=True).pool.x) == 1


def test_a_hash_inside_a_quoted_cell_is_text(saved):
    path = saved('a,note,y\n1,"see\n# 4, below",2\n3,,4\n')
    assert whole(path, targets=["y"], ignore=["note"]).pool.y.tolist() == [[2], [4]]


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_the_whole_file_decides_the_decimal_mark(saved, cell):
    text = "a;y\n" + "1;2\n" * 3000 + f"{cell};3\n"
    with pytest.raises(InputError, match=f"line 3002: '{cell}' is ambiguous"):
        whole(saved(text), targets=["y"])
    for last, mark in (("0,5", ","), ("0.5", ".")):
        x = whole(saved(f"{text}{last};4\n"), targets=["y"]).pool.x
        assert x[-2:].ravel().tolist() == [1.234 if mark in cell else 1234, 0.5]


def test_joined_files_must_keep_one_order(saved):
    with pytest.raises(InputError, match="line 6 names the columns in another order"):
        whole(saved(CLEAN + "right,left,load\n" + BODY), targets=["load"])


def test_the_skipped_lines_are_recorded(saved):
    text = f"Bench 2\n{HEADER}1,2,3\n\n# warm\n{HEADER}4,5,6\n7,,9\n"
    (file,) = whole(saved(text), targets=["load"], drop_bad_rows=True).files
    assert (file.rows, file.used, file.separator) == (3, 2, ",")
    skipped = {kind: lines.first for kind, lines in file.skipped.items()}
    assert skipped == {"title": [1], "blank": [4], "comment": [5], "repeated header": [6]}


@pytest.mark.parametrize("between", ["", "#pause\n"])
def test_first_rows_that_lack_a_remark_are_not_titles(saved, between):
    text = f"t1,1,2,\nt2,3,4,\n{between}" + "t3,5,6,warm\n" * 6
    assert len(whole(saved(text), inputs=["column2"], targets=["column3"]).pool.x) == 8


@pytest.mark.parametrize("mark", ["", "# "])
def test_a_title_that_names_the_target_is_not_the_header(saved, mark):
    text = f"Results for load\nMay 2031\n{mark}{CLEAN}".replace(",", " ")
    assert whole(saved(text), targets=["load"]).pool.x.tolist() == X


def test_decimal_commas_among_text_are_no_separators(saved):
    text = "y\tp\tq\ta\n" + "2,5\tred\told\t3,25\n" * 3
    assert whole(saved(text), targets=["y"], inputs=["a"]).pool.x.tolist() == [[3.25]] * 3


def test_two_decimal_commas_do_not_outweigh_two_tabs(saved):
    data = whole(saved("3,25\told\t2,5\n" * 3), targets=["column3"], ignore=["column2"])
    assert data.pool.x.tolist() == [[3.25]] * 3


@pytest.mark.parametrize("mark", ["#", "##", "%"])
def test_names_in_a_comment_may_be_set_apart_by_spaces(saved, mark):
    assert whole(saved(f"{mark} left right load\n{BODY}"), targets=["load"]).pool.x.tolist() == X


def test_a_comment_of_as_many_words_is_no_header(saved):
    text = "# my own rows\n" + BODY.replace(",", " ")
    assert whole(saved(text), targets=["column3"]).pool.x.tolist() == X


def test_a_header_far_down_is_found_by_its_number(saved):
    text = "gain;1\n" * 400 + CLEAN
    assert whole(saved(text), targets=["load"], header=401).pool.x.tolist() == X


def test_an_inch_mark_hides_no_comment(saved):
    text = 'part,a,y\n5" pipe,1,2\n#cap,3,4\nrod,5,6\n'
    assert whole(saved(text), targets=["y"], ignore=["part"]).pool.x.tolist() == [[1], [5]]


@pytest.mark.parametrize(
    "text",
    [
        "a y err\n1 2 NA\n3 4 0.1\n5 0.1\n",
        "a y err\n1 2 -\n3 4 0.1\n3 4 0.2\n5 0.1\n",
        "a y err flag\n1 2 0.1 ok\n3 4 0.1 ok\n5 0.1 ok\n",
        "a,y,err,\n1,2,0.1,\n3,4,0.1,\n5,0.1,\n",
        'tag,a,y,err\n"p,q",1,2,0.1\n"p,r",3,4,0.1\n"p,s",5,0.1\n',
    ],
)
def test_nothing_hides_a_short_row(saved, text):
    with pytest.raises(InputError, match=f"line {len(text.splitlines())} is short"):
        whole(saved(text), targets=["y"], inputs=["a"])


@pytest.mark.parametrize("row", ["1.2;8,125;2", '"1,2",8.125,2', "1,2\t8.125\t2"])
def test_an_ignored_column_makes_no_thousands_of_a_fraction(saved, row):
    separator = next(mark for mark in ";\t," if mark in row)
    path = saved(separator.join(["version", "a", "y"]) + f"\n{row}" * 3)
    with pytest.raises(InputError, match="'8.125' is ambiguous"):
        whole(path, targets=["y"], ignore=["version"])


@pytest.mark.parametrize("separators", [4, 5])
def test_a_first_row_of_too_many_empty_cells_shifts_no_column(tmp_path, separators):
    (path := tmp_path / "a.csv").write_text(HEADER + "," * separators + "\n" + BODY)
    with pytest.raises(InputError, match="line 2 has more cells"):
        read_table(path)


def test_a_title_has_no_say_in_the_decimal_mark(tmp_path):
    table = "a\tb\n" + "1\t2\n" * 300 + "1\t2.5\n"
    (plain := tmp_path / "plain.tsv").write_text(table)
    (titled := tmp_path / "titled.tsv").write_text("May 3,2024\n" + table)
    assert read_table(titled).shown_decimal == read_table(plain).shown_decimal


def test_a_target_of_text_is_shown_by_a_filled_cell(tmp_path):
    (path := tmp_path / "a.csv").write_text("a,b,y\n1,2,\n3,4,up\n5,6,down\n7,8,up\n")
    with pytest.raises(InputError, match="line 3 .* such as 'up'"):
        whole(path, targets=["y"])
