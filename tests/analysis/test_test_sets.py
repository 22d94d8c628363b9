"""Test sets in the layouts that people have give the figures of a plain file, or ask."""

import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import fastvec as fv
from fastvec.cli import main

RNG = np.random.default_rng(0)
WORDS = [a + b for a in "bcdfgh" for b in "aeiou"]
VECTORS = fv.Vectors([*WORDS, "n", "v"], RNG.normal(size=(32, 6)))
PAIRS = [(WORDS[i], WORDS[-1 - i], round(RNG.random() * 10, 2)) for i in range(12)]
COSINES = [VECTORS.similarity(a, b) for a, b, _ in PAIRS]
SPEARMAN = scipy.stats.spearmanr([score for *_, score in PAIRS], COSINES)[0]
# Every other question has the right answer.
QUESTIONS = [
    (*WORDS[i : i + 3], VECTORS.analogy(*WORDS[i : i + 3], 2)[i % 2][0]) for i in range(12)
]


@pytest.fixture
def command(tmp_path, capsys):
    VECTORS.save(tmp_path / "v.fv")

    def run(path, *flags):
        status = main(["evaluate", str(tmp_path / "v.fv"), str(path), "--json", *flags])
        out, err = capsys.readouterr()
        return err if status else json.loads(out)[str(path)]

    return run


def write(folder, header, row, items, name="set.txt"):
    """Write each item by the format `row`, which may also use its number and two kinds of label."""
    lines = [
        row.format(*item, i=i, tag="NV"[i % 2], label=["near", "far"][i // 6], x=i * 7 % 5)
        for i, item in enumerate(items)
    ]
    (folder / name).write_text("\n".join([header, *lines]), "utf-8")
    return folder / name


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{0}\t{1}\t{tag}\t{2}"),
        ("", "{0}\t{1}\t{tag}\t{2}\tSYNONYMS"),
        ("", "{tag} {0} {1} {2}"),
        ("", "{label},{0},{1},{2}"),
        ("", "{2}|{0}|{1}"),
        ("", "{0} {1}\t{2}"),
        ("", "{0}\u3000{1}\u3000{2}"),
        ("", "{i}\t{0}\t{1}\t{2}"),
        ("", "{0}\t\t{1}\t{2}"),
        ("word1\tword2\tPOS\tSimLex999\tconc(w1)\tSD(SimLex)", "{0}\t{1}\t{tag}\t{2}\t{x}\t0.5"),
        ("Word 1,Word 2,Human (mean),1,2", "{0},{1},{2},{x},{x}"),
        ("A title\n\nleft;right;votes;Mean", "{0};{1};{x};{2}"),
        (",word1,word2,similarity", "{x},{0},{1},{2}"),
        (",0,1,2", "{i},{0},{1},{2}"),
        ("0,1,2", "{0},{1},{2}"),
        ('"left" "right" "value"', '"{i}" "{0}" "{1}" {2}'),
        ("id,score,word2,word1,note", "p{i},{2},{1},{0},note {i}"),
    ],
)
def test_layouts_of_pairs(header, row, tmp_path, command):
    path = write(tmp_path, header, row, PAIRS)
    for report in fv.evaluate.similarity(VECTORS, path).to_dict(), command(path):
        assert (report["spearman"], report["known"], report["total"]) == pytest.approx(
            (SPEARMAN, 12, 12)
        )


def test_columns_that_are_lined_up_with_tabs(tmp_path):
    text = "".join(f"{a}{chr(9) * (1 + i % 2)}{b}\t{x}\n" for i, (a, b, x) in enumerate(PAIRS))
    (tmp_path / "set.txt").write_text(text)
    assert fv.evaluate.similarity(VECTORS, tmp_path / "set.txt").spearman == pytest.approx(SPEARMAN)


@pytest.mark.parametrize(
    ("header", "row", "columns"),
    [
        ("", "{0}\t{1}\t{tag}\t{x}\t{2}", [0, 1, 4]),
        ("a,b,similarity,relatedness", "{0},{1},{x},{2}", ["A", "b", "relatedness"]),
        ("a,b,x,y", "{0},{1},{2},{x}", [0, 1, -2]),
        ("", "item{i} {0} {1} {2}", [1, 2, 3]),
    ],
)
def test_an_open_layout_asks_for_columns(header, row, columns, tmp_path, command):
    path = write(tmp_path, header, row, PAIRS)
    with pytest.raises(ValueError, match="columns="):
        fv.evaluate.similarity(VECTORS, path)
    assert "--columns" in command(path)
    report = fv.evaluate.similarity(VECTORS, path, columns=columns)
    assert (report.spearman, report.total) == pytest.approx((SPEARMAN, 12))
    assert command(path, "--columns", ",".join(map(str, columns)))["spearman"] == report.spearman


@pytest.mark.parametrize(
    ("columns", "error", "message"),
    [
        ([0, 1], ValueError, "two words and a score"),
        ([0, 0, 2], ValueError, "two words and a score"),
        ([0, 1, 9], ValueError, "no column at position 9"),
        (["a", "b", "z"], ValueError, "no column 'z'"),
        ("a,b,x", TypeError, "a list"),
    ],
)
def test_wrong_columns(columns, error, message, tmp_path):
    with pytest.raises(error, match=message):
        fv.evaluate.similarity(
            VECTORS, write(tmp_path, "a,b,x", "{0},{1},{2}", PAIRS), columns=columns
        )


def test_pairs_in_memory_and_in_parquet(tmp_path):
    frame = pd.DataFrame(PAIRS, columns=["a", "b", "value"], index=np.arange(12) * 3)
    frame.to_parquet(tmp_path / "set.parquet")
    lines = [" ".join(map(str, pair)) + "\n" for pair in PAIRS]
    sources = [PAIRS, iter(PAIRS), frame, pd.DataFrame(PAIRS), frame.to_numpy(), lines]
    for source in [*sources, frame.to_dict("records"), tmp_path / "set.parquet"]:
        report = fv.evaluate.similarity(VECTORS, source)
        assert (report.spearman, report.total) == pytest.approx((SPEARMAN, 12))
    for bad in [("ba", "be", None), ("ba", "be"), ("#", "be", "x")]:
        with pytest.raises(ValueError, match="row 13 of the list"):
            fv.evaluate.similarity(VECTORS, [*PAIRS, bad])
    for bad in [("ba", "be", "high"), ("Ba", "Be"), ("ba", None, 1)]:
        with pytest.raises(ValueError, match="row 1 of the list"):
            fv.evaluate.similarity(VECTORS, [bad, *PAIRS])


def test_keys_that_are_numbers(tmp_path):
    vectors = fv.Vectors(range(32), VECTORS.matrix)
    pairs = [(WORDS.index(a), WORDS.index(b), score) for a, b, score in PAIRS]
    assert fv.evaluate.similarity(vectors, pairs).spearman == pytest.approx(SPEARMAN)
    questions = [list(map(VECTORS.keys().index, question)) for question in QUESTIONS]
    assert fv.evaluate.analogies(vectors, questions).accuracy == 0.5


@pytest.mark.parametrize(
    ("header", "row", "sections"),
    [
        (",type,word1,word2,word3,target", "{i},{label},{0},{1},{2},{3}", ["near", "far"]),
        ("", "{tag} {0} {1} {2} {3}", ["N", "V"]),
        ("word1,word2,word3,word4", "{0},{1},{2},{3}", [""]),
        ("target,word1,word2,word3,weight", "{3},{0},{1},{2},{x}", [""]),
        (",a,b,c,d", "{i},{0},{1},{2},{3}", [""]),
        ("0,1,2,3", "{0},{1},{2},{3}", [""]),
        (": s", "{0} {1}\t{2} {3}", ["s"]),
        ("", "{0}\u00a0{1}\u00a0{2}\u00a0{3}", [""]),
    ],
)
def test_layouts_of_analogies(header, row, sections, tmp_path, command):
    path = write(tmp_path, header, row, QUESTIONS)
    for report in fv.evaluate.analogies(VECTORS, path).to_dict(), command(path):
        assert (report["correct"], report["total"], list(report["sections"])) == (6, 12, sections)


def test_analogies_in_memory_and_by_columns():
    frame = pd.DataFrame(QUESTIONS, columns=[*"pqrs"])
    for source in QUESTIONS, frame, np.array(QUESTIONS), {"x": QUESTIONS[:4], "y": frame[4:]}:
        report = fv.evaluate.analogies(VECTORS, source)
        assert (report.correct, report.total) == (6, 12)
    wide = frame.assign(group=WORDS[:12])[["group", *"srqp"]]
    with pytest.raises(ValueError, match="columns="):
        fv.evaluate.analogies(VECTORS, wide)
    report = fv.evaluate.analogies(VECTORS, wide, columns=[*"pqrs", "group"])
    assert (report.correct, list(report.sections)) == (6, WORDS[:12])
    with pytest.raises(ValueError, match=r"use fv\.evaluate\.similarity"):
        fv.evaluate.analogies(VECTORS, [(a, b, "N", score) for a, b, score in PAIRS])


def test_bats_asks_every_two_lines_and_takes_any_answer(tmp_path, command):
    pairs = [(WORDS[i], [*WORDS[6 + 4 * i : 10 + 4 * i], "unknown"]) for i in range(6)]
    n_correct = sum(
        VECTORS.analogy(a, b[0], c)[0][0] in d for (a, b), (c, d) in permutations(pairs, 2)
    )
    assert n_correct > 0
    folder = tmp_path / "BATS" / "1_Inflectional"
    folder.mkdir(parents=True)
    lines = [(word, "/".join(answers)) for word, answers in pairs]
    path = write(folder, "", "{0}\t{1}", lines, "I01 [noun - plural].txt")
    write(folder, "", "{0}\t{1}", [("ba", "nope/never"), ("be", "bi")], "I02.txt")
    for name in "README.txt", "metadata.json", ".hidden.txt":
        (folder.parent / name).write_text("About these files")
    for source in path, pairs:
        report = fv.evaluate.analogies(VECTORS, source)
        assert (report.correct, report.known, report.total) == (n_correct, 30, 30)
    report = command(folder.parent)
    assert list(report["sections"]) == ["I01 [noun - plural]", "I02"]
    assert (report["correct"], report["known"], report["total"]) == (n_correct, 30, 32)
    with pytest.raises(ValueError, match="2 to 1,000 pairs"):
        fv.evaluate.analogies(VECTORS, [("ba", "be")] * 1001)


@pytest.mark.parametrize("flags", [[], ["--count-unknown"]])
@pytest.mark.parametrize("text", ["x y N 8.5\ny z V 1", "w x y z", "x\ty\ny\tz/w"])
def test_nothing_scored_is_an_error(text, flags, tmp_path, command):
    (tmp_path / "set.txt").write_text(text)
    assert "the vectors know" in command(tmp_path / "set.txt", *flags)


def test_reports_as_tables():
    report = fv.evaluate.analogies(VECTORS, {"x": QUESTIONS, "y": [("no", "such", "word", "s")]})
    table = report.to_pandas().set_index("section")
    assert table.loc["x", ["accuracy", "low", "high"]].tolist() == [0.5, *report.interval]
    assert table.loc["y"].isna().tolist() == [True] * 3 + [False] * 5
    assert report.sections["x"].to_pandas()["correct"].tolist() == [6]
    table = fv.evaluate.similarity(VECTORS, PAIRS).to_pandas()
    assert list(table) == ["spearman", "low", "high", "pearson", "known", "total", "coverage"]
    assert table["spearman"].item() == pytest.approx(SPEARMAN)


def test_a_dotted_capital_i_is_a_variant_of_i():
    vectors = fv.Vectors(["istanbul", "izmir", "van"], [[1, 0], [1, 1], [0, 1]])
    pairs = [("İstanbul", "İzmir", 2), ("İstanbul", "Van", 1)]
    assert fv.evaluate.similarity(vectors, pairs).known == 2


@pytest.mark.parametrize("first", ["ba,be,bi,", "ba,be,bi", "ba,be,bi,bo,bu"])
def test_a_broken_first_question_is_no_header(first, tmp_path):
    with pytest.raises(ValueError, match="line 1 "):
        fv.evaluate.analogies(VECTORS, write(tmp_path, first, "{0},{1},{2},{3}", QUESTIONS))


def test_decimal_commas_between_spaces(tmp_path):
    path = write(
        tmp_path, "", "{0} {1} {2}", [(a, b, str(x).replace(".", ",")) for a, b, x in PAIRS]
    )
    assert fv.evaluate.similarity(VECTORS, path) == fv.evaluate.similarity(VECTORS, PAIRS)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("word1,POS,SimLex999", "{0},{tag},{2}"),
        ("", "{0},{tag},{2},SYNONYMS"),
        ("type,word1,word2,word3", "{label},{0},{1},{1}"),
    ],
)
def test_a_label_never_stands_in_for_a_missing_word(header, row, tmp_path, command):
    assert "--columns" in command(write(tmp_path, header, row, PAIRS))


def test_another_encoding(tmp_path, command):
    path = write(tmp_path, "Wörter", "{0} {1} {2}", PAIRS)
    path.write_bytes(path.read_text("utf-8").encode("latin-1"))
    with pytest.raises(ValueError, match="encoding='latin-1'"):
        fv.evaluate.similarity(VECTORS, path)
    assert fv.evaluate.similarity(VECTORS, path, encoding="latin-1").total == 12
    assert command(path, "--sets-encoding=latin-1")["total"] == 12
