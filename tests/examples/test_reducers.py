import json
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
WORDS = ["awful dull boring waste mess", "superb moving witty charming gem"]


@pytest.fixture
def run(monkeypatch, capsys):
    """Run an example, and return the words of each line that it prints."""

    def run(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return [line.split() for line in capsys.readouterr().out.splitlines()]

    return run


@pytest.fixture
def reviews(tmp_path, rng):
    with open(tmp_path / "reviews.jsonl", "w") as file:
        for label in [0, 1] * 100:
            words = [*rng.choice(WORDS[label].split(), 8), *(f"w{i}" for i in rng.choice(30, 4))]
            print(json.dumps({"text": " ".join(words), "label": label}), file=file)
    return file.name


def test_separate_signals(run):
    pca, ica = (min(map(float, row[1:])) for row in run("separate_signals.py")[2:])
    assert pca < 0.9 < 0.98 < ica


def test_denoise_images(run):
    noisy, *restored = (float(row[1]) for row in run("denoise_images.py", "--limit", 500)[1:])
    assert len(restored) == 4
    assert min(restored) > noisy + 1


def test_review_topics(run, reviews):
    topics = run("review_topics.py", reviews, "-k", 2)[::2]
    assert sorted(sorted(words[:5]) for words in topics) == [sorted(w.split()) for w in WORDS]


def test_classify_reviews(run, reviews):
    rows = run("classify_reviews.py", reviews, "-k", 10)[1:]
    assert len(rows) == 12
    assert min(float(row[-2].rstrip("%")) for row in rows) > 75
