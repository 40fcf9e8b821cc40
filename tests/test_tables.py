import duckdb
import pytest

from tailwise import InputError
from tailwise.tables import open_table, read_numbers


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, saved_as="utf-8", name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(text.encode(saved_as))
        return read_numbers(path, ["return"], **options)[0].tolist()

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "seed,return\n1,1.5\n2,-20\n",
        "seed;return\n1;1,5\n2;-20\n",
        "seed\treturn\r\n1\t1.5\r\n2\t-2e1",
        "seed|return\r1|+1.5\r2|\u221220\r",
        "\ufeffreturn,seed\n1.5,1\n-20,2\n",
        '\ufeff"Return","seed"\n"1.5","a,b"\n"-20","two\nlines"\n',
        "Road model\n\nSeed, RETURN \n1, 1.5\n\n  \n2, -20\n,\n",
        "Road model;;;;\n;;;;\nseed;return;a;b;c\n1;1,5;;;\n;;;;\n2;-20;;;\n",
        "Return\nseed,return\n1,1.5\n2,-20\n",
        '#{"t": 1, "id": "A", "x": 2}\nreturn,l,t\r\n1.5,2,3\n-20,5,6\r\n',
        "Results\nreturn\n1,5\n-20\n",
        'seed,return\n1,"1,5"\n2,-20\n',
        "seed,return\n1,1.5,\n2,-20,\n",
        "# columns: seed, return, length, and more\nReturn\nby seed\nseed,return\n1,\t1.5\n2,-20\n",
        "seed;return\n1;1.5\n2;-20\n",
        "Return,return\n7,1.5\n7,-20\n",
    ],
)
def test_files_as_people_save_them(read, text):
    assert read(text) == [1.5, -20]


def test_a_first_fraction_far_down(read):
    assert read("return\n" + "1\n" * 50_000 + "0.4\n")[-2:] == [1, 0.4]


def test_a_name_is_not_a_pattern(read):
    read("return\n1\n", name="run1.csv")
    assert read("return\n2\n", name="run[1].csv") == [2]


@pytest.mark.parametrize("rows", [2, 50_000])
@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("1,2,3", "more cells"),
        ("1,2,,4", "more cells"),
        ("1", "fewer cells"),
        ("1,", "is empty"),
        ("1,n/a", "not a plain, finite number"),
        ("1,NaN", "not a plain, finite number"),
        ("1,1_000", "not a plain, finite number"),
        ("1,1e999", "not a plain, finite number"),
        ('1,"1,234"', "decimals or thousands"),
    ],
)
def test_a_bad_row_is_refused_by_its_line(read, rows, row, problem):
    with pytest.raises(InputError, match=f"line {rows + 4}.*{problem}"):
        read("Title\nseed,return\n\n" + "1,2\n" * rows + f"{row}\n1,2\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('return,note\n1,"open\n2,x\n3,y\n', "line 2.*quotation mark"),
        ('return,note\n1,"open\n' + "2,x\n" * 50_000, "line 2"),
        ("name,return\nA,1\n\nname,return,note\nC,100,x\n", "line 4"),
        ("seed;return\n1;987\n2;12.500\n", "line 3.*decimals or thousands"),
        ("", "needs a header row"),
        ("seed,return\n", "no rows"),
        ("seed,returns\n1,2\n", "Did you mean 'returns'"),
        ("return,return\n1,2\n", "several columns"),
        ("seed;return\n1;1.234\n2;2,5\n", "line 2.*one decimal mark"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_table_is_refused_with_its_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16"])
def test_other_encodings_are_read_when_named(read, encoding):
    text = "coût €,return\n1,1.5\n"
    assert read(text, encoding, encoding=encoding) == [1.5]
    with pytest.raises(InputError, match="--encoding"):
        read(text, encoding)


@pytest.mark.parametrize(
    ("name", "mean"), [("qrdqn-LunarLander-v2", 70.236), ("dqn-Acrobot-v1", -76.639)]
)
def test_stable_baselines_monitor_logs(public_data, name, mean):
    (returns,) = read_numbers(public_data / "episode-returns" / f"{name}.csv", ["r"])
    assert returns.mean() == pytest.approx(mean, abs=1e-3)


@pytest.mark.parametrize(
    ("rows", "labels", "columns"),
    [
        ("10,2\n2,1.10\n1.1,10\n", ("1.1", "1.10", "2", "10"), [[3, 2, 0], [2, 1, 3]]),
        ("b, a \n a,NULL\né,b\n", ("b", "a", "é", "NULL"), [[0, 1, 2], [1, 3, 0]]),
        ("1,2.0\n2,1.0\n", ("1", "2"), [[0, 1], [1, 0]]),
        ("é,e\u0301\n", ("é",), [[0], [0]]),
        ("10,2\n7,10\n", ("2", "7", "10"), [[2, 1], [0, 2]]),
        ("9,-1\n3,9\n", ("-1", "3", "9"), [[2, 1], [0, 2]]),
        ("9,3\n3,goal\n", ("9", "3", "goal"), [[0, 1], [1, 2]]),
        ("1,2000000000\n", ("1", "2000000000"), [[0], [1]]),
        ("01,1\n", ("01", "1"), [[0], [1]]),
    ],
)
def test_labels_are_text_in_a_natural_order(tmp_path, rows, labels, columns):
    path = tmp_path / "table.csv"
    path.write_text("From,Next state,r\n" + rows.replace("\n", ",0\n"), encoding="utf-8")
    with open_table(path, ["r", ("state", "from"), "next_state"], ["model"]) as table:
        found, indices = table.labels("state", "next_state")
        assert "model" not in table
    assert (found, [column.tolist() for column in indices]) == (labels, columns)


def test_rows_keep_their_order_in_a_file_that_is_read_in_parallel(tmp_path):
    path, count = tmp_path / "table.csv", 400_000
    path.write_text("r,s,note\n" + "".join(f"{i},{i % 7},{'x' * 60}\n" for i in range(count)))
    with open_table(path, ["r", "s"]) as table:
        assert table.numbers("r").tolist() == list(range(count))
        assert table.labels("s")[1][0].tolist() == [i % 7 for i in range(count)]


@pytest.fixture
def flags(tmp_path):
    def write_and_read(*cells):
        text = "r;Done\n" + "".join(f"0;{cell}\n" for cell in cells)
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        with open_table(tmp_path / "table.csv", ["r", ("terminated", "done")]) as table:
            return table.flags("terminated").tolist()

    return write_and_read


@pytest.mark.parametrize(
    "pair", ["TRUE| no", "1.0|0", "WAHR|FALSCH", "VRAI|FAUX", "PRAWDA|FAŁSZ", "1|", "yes| "]
)
def test_flags(flags, pair):
    assert flags(*pair.split("|")) == [True, False]


@pytest.mark.parametrize(
    ("cells", "message"),
    [("1|2", "line 3.*'Done' must be true or false"), ("1|0|", "line 4.*'Done' is empty")],
)
def test_an_unclear_flag_is_refused_by_the_files_own_name_for_it(flags, cells, message):
    with pytest.raises(InputError, match=message):
        flags(*cells.split("|"))


@pytest.mark.parametrize("name", ["log.xlsx", "LOG.XLS", "log.ods"])
def test_a_workbook_is_to_be_saved_as_csv(read, name):
    with pytest.raises(InputError, match=r"workbook\. Save the sheet as CSV"):
        read("PK\x03\x04é", "latin-1", name)


def test_parquet(tmp_path):
    rows = "FROM (VALUES (0.5, 7, true, 1), (-2e-9, 3, false, NULL)) AS t(R, s, done, gap)"
    duckdb.sql(rows).write_parquet(str(tmp_path / "run[1].parquet"))
    (tmp_path / "run1.parquet").write_text("r\n1\n")
    with open_table(tmp_path / "run[1].parquet", ["r", "s", "done", "gap"]) as table:
        assert table.numbers("r").tolist() == [0.5, -2e-9]
        assert table.labels("s")[0] == ("3", "7")
        assert table.flags("done").tolist() == [True, False]
        with pytest.raises(InputError, match="row 2: 'gap' is empty"):
            table.numbers("gap")
    with pytest.raises(InputError, match="cannot read"):
        read_numbers(tmp_path / "run1.parquet", ["r"])
