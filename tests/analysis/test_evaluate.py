import numpy as np
import pytest
import scipy.stats

import fastvec as fv
from fastvec.cli import main

ABC = fv.Vectors(list("abc"), [[1, 0], [1, 1], [0, 1]])
PAIRS = "a\tb\t5\na\tc\t1\nb\tc\t4\na\tzz\t2\n"


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "set.txt").write_bytes(text.encode())
        return str(tmp_path / "set.txt")

    return write


@pytest.fixture
def questions(vectors, rng, file):
    """Two sections, in which about half of the answers are right and some words unknown."""
    lines = []
    for i, (a, b, c) in enumerate(rng.choice(list(vectors), (200, 3))):
        answer = vectors.analogy(a, b, c)[0][0] if i % 2 else f"w{rng.integers(350)}"
        lines += [f": section{i}"] * (i % 100 == 0) + [f"{a} {b.upper()} {c} {answer}"]
    return file("\n".join(lines))


@pytest.mark.parametrize("limit", [200, 300_000])
@pytest.mark.parametrize("skip", [True, False])
def test_analogies_give_gensims_figures(vectors, questions, limit, skip):
    report = fv.evaluate.analogies(vectors, questions, limit, skip_unknown=skip)
    score, sections = vectors.to_gensim().evaluate_word_analogies(
        questions, limit, dummy4unknown=not skip
    )
    assert report.accuracy == score > 0
    assert [s.correct for s in report.sections.values()] == [
        len(s["correct"]) for s in sections[:-1]
    ]
    wilson = scipy.stats.binomtest(report.correct, report.scored).proportion_ci(method="wilson")
    assert report.interval == pytest.approx(wilson)
    assert f"{report.accuracy:.1%}" in str(report).splitlines()[-1]


@pytest.mark.parametrize("method", ["multiply", "direction"])
def test_other_methods_answer_as_analogy_does(vectors, rng, file, method):
    asked = rng.choice(list(vectors), (50, 3), replace=False)
    text = "\n".join(" ".join([*q, vectors.analogy(*q, method=method)[0][0]]) for q in asked)
    assert fv.evaluate.analogies(vectors, file(text), method=method).accuracy == 1


def test_word_pairs_give_gensims_figures(vectors, rng, file):
    path = file("".join(f"w{rng.integers(350)}\tW{i}\t{rng.integers(5)}\n" for i in range(100)))
    report = fv.evaluate.similarity(vectors, path)
    pearson, spearman, unknown = vectors.to_gensim().evaluate_word_pairs(path)
    found = report.pearson, report.spearman, report.coverage
    assert found == pytest.approx((pearson[0], spearman[0], 1 - unknown / 100), abs=1e-6)
    assert report.interval[0] < report.spearman < report.interval[1]


def test_a_case_variant_of_a_question_word_is_passed_over(file):
    rows = [[1, 0, 0], [1, 1, 0], [0, 0, 1], [-0.3, 0.7, 1], [0, 1, 1]]
    vectors, path = (
        fv.Vectors(["boy", "girl", "he", "He", "she"], rows),
        file(": s\nboy girl he she"),
    )
    assert fv.evaluate.analogies(vectors, path).accuracy == 1
    assert fv.evaluate.analogies(vectors, path, fold_case=False).accuracy == 0


def test_folding_can_be_turned_off(file):
    vectors = fv.Vectors(["maße", "masse", "x"], [[1, 0], [0, 1], [1, 0.1]])
    path = file("maße x 5\nmasse x 1\nx x 9")
    assert fv.evaluate.similarity(vectors, path, fold_case=False).spearman == pytest.approx(1)
    assert fv.evaluate.similarity(vectors, path).spearman == pytest.approx(0.866, abs=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        *(PAIRS.replace("\t", delimiter) for delimiter in ["\t", " ", ",", ";", ", ", "  "]),
        "\ufeffMy pairs\r\n\r\nword 1,word 2,score\r\n"
        + PAIRS.replace("\t", ",").replace("\n", ",\r\n,,\r\n"),
        PAIRS.replace("\t", ";").replace("\n", ",0\n").upper(),
        "# comment\n"
        + "".join('"' + line.replace("\t", '","') + '"\n' for line in PAIRS.splitlines()),
    ],
)
def test_unknown_pairs_and_other_delimiters(file, text):
    for skip, expected in [(True, 0.8660), (False, 0.8944)]:
        report = fv.evaluate.similarity(ABC, file(text), skip_unknown=skip)
        assert (report.spearman, report.coverage) == pytest.approx((expected, 0.75), abs=1e-4)


@pytest.mark.parametrize(
    "text", ["a b c a", ": s\r\n\r\na,b,c,a\r\n", "\ufeffMy title\n: s\na\tb\tc\ta"]
)
def test_question_files_as_people_save_them(file, text):
    assert fv.evaluate.analogies(ABC, file(text)).known == 1


@pytest.mark.parametrize(
    ("judge", "text", "message"),
    [
        ("similarity", PAIRS + "a b\n", "line 5"),
        ("similarity", "a b five\n" + PAIRS + "a b nan", "line 6"),
        ("similarity", "a\tb\t\n" + PAIRS, "line 1"),
        ("similarity", "a\tb\t4x\n" + PAIRS, "line 1"),
        ("analogies", "My own analogy questions\n: s\na b c a", "line 1"),
        ("similarity", "a,b,N/A\n" + PAIRS.replace("\t", ","), "line 1"),
        ("similarity", "", "no line"),
        ("similarity", "x y 1\nx z 2", "know 0 of the 2"),
        ("analogies", ": s\na b c a\na b c\n", "line 3"),
        ("analogies", ": s\n", "no analogy"),
    ],
)
def test_no_line_is_silently_dropped(file, judge, text, message):
    with pytest.raises(ValueError, match=message):
        getattr(fv.evaluate, judge)(ABC, file(text))


def test_a_section_with_nothing_to_score_has_no_score(file):
    path = file(": 首都\n雅典 希腊 北京 中国\n: known\na b b c")
    report = fv.evaluate.analogies(ABC, path)
    empty = report.to_dict()["sections"]["首都"]
    assert (empty["accuracy"], empty["interval"], empty["coverage"]) == (None, None, 0)
    assert report.accuracy == 1
    assert str(report).splitlines()[1].split()[1:3] == ["-", "-"]
    assert fv.evaluate.analogies(ABC, path, skip_unknown=False).sections["首都"].accuracy == 0


def test_the_command_fails_if_nothing_is_scored(file, tmp_path, capsys):
    path = file("w x y z")
    assert fv.evaluate.analogies(ABC, path).accuracy is None
    ABC.save(tmp_path / "v.fv")
    assert main(["evaluate", str(tmp_path / "v.fv"), path]) != 0
    assert "know no question" in capsys.readouterr().err


@pytest.mark.parametrize("first", ["#love", "##ing", ":)", ":D", ":smile:"])
@pytest.mark.parametrize("head", ["", "#A title of sorts\n: s\n# a b c\n#note\n"])
def test_an_item_may_start_with_a_hashtag_or_emoticon(file, first, head):
    vectors = fv.Vectors([first, "b", "c"], ABC.matrix)
    report = fv.evaluate.analogies(vectors, file(f"{head}{first} b b c"))
    assert (report.correct, report.total) == (1, 1)
    pairs = f"#word word score\n# b c 1\n{first} b 5\n{first} c 1\n#the end"
    report = fv.evaluate.similarity(vectors, file(pairs))
    assert (report.known, report.total) == (2, 2)


def test_the_log_tells_how_much_is_known_and_no_word(file, caplog):
    with caplog.at_level("INFO", "fastvec"):
        fv.evaluate.similarity(ABC, file(PAIRS))
        fv.evaluate.analogies(ABC, file("a b b c\na b c zz"))
    assert "the vectors know 3 of 4 word pairs" in caplog.messages
    assert "the vectors know 1 of 2 analogy questions" in caplog.messages
    assert "zz" not in caplog.text


@pytest.mark.parametrize(
    ("wrong", "right", "lines"),
    [
        ("analogies", "similarity", ["a b 1", "c d 2.5"]),
        ("analogies", "similarity", ["a\tb\tN\t8.5", "c\td\tN\t1.5"]),
        ("analogies", "similarity", ["a b 1 2", "c d 2.5 3"]),
        ("analogies", "similarity", ["a b 7 8", "c d 9 6"]),
        ("analogies", "similarity", ["word1 word2 POS score x y", "a b N 1 u v", "c d V 2 k l"]),
        ("similarity", "analogies", ["a b c d", "b a d c"]),
        ("similarity", "analogies", [": section", "a b c d"]),
        ("similarity", "analogies", ["a b", "c d"]),
    ],
)
def test_a_set_of_the_other_kind_is_an_error_that_names_its_function(wrong, right, lines):
    vectors = fv.Vectors(list("abcd12"), np.eye(6))
    with pytest.raises(ValueError, match=f"use fv.evaluate.{right}"):
        getattr(fv.evaluate, wrong)(vectors, lines)
