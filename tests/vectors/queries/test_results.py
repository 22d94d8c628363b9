import json
import pickle

import fastvec as fv

COMPASS = fv.Vectors(["east", "north", "west"], [[1, 0], [0, 2], [-3, 0]])


def test_a_search_is_a_table_without_its_padding():
    found = COMPASS.search(
        ["east", "up", "west"], 2, exclude=[[], [], ["west", "north"]], skip_unknown=True
    )
    assert found.to_pandas().to_dict("list") == {
        "query": [0, 0, 2],
        "rank": [1, 2, 1],
        "key": ["east", "north", "east"],
        "score": [1, 0, -1],
    }
    assert repr(found).splitlines()[1:] == [
        "0: 'east' 1.0000, 'north' 0.0000",
        "1: nothing",
        "2: 'east' -1.0000",
    ]
    assert COMPASS.search([]).to_pandas().shape == (0, 4)


def test_a_large_search_prints_briefly(vectors):
    lines = repr(vectors.search(vectors.matrix, 100)).splitlines()
    assert (lines[0], len(lines)) == ("SearchResult of 300 queries, k=100", 7)
    assert all(len(line) < 100 and line.endswith("...") for line in lines[1:])


def test_neighbours_are_a_list_and_a_table():
    found = COMPASS.most_similar("east")
    assert found == pickle.loads(pickle.dumps(found)) == [("north", 0), ("west", -1)]
    assert json.dumps(found) == '[["north", 0.0], ["west", -1.0]]'
    assert found.to_pandas().to_dict("list") == {"key": ["north", "west"], "score": [0, -1]}
    assert COMPASS.most_similar("east", 0).to_pandas().shape == (0, 2)
    assert COMPASS.analogy("east", "north", "north").to_pandas()["key"].tolist() == ["west"]
    assert len(fv.align(COMPASS, COMPASS).moved().to_pandas()) == 3


def test_the_results_of_bias_are_tables():
    ends = fv.bias.rank(COMPASS, [1, 0], k=1).to_pandas()
    assert ends.to_numpy().tolist() == [["east", 1, "toward"], ["west", -1, "away"]]
    report = fv.bias.report(COMPASS, COMPASS, ["west"], [1, 0]).to_pandas()
    assert report.to_dict("list") == {"key": ["west"], "before": [-1], "after": [-1]}
    test = fv.bias.weat(COMPASS, ["east"], ["west"], ["east"], ["north"])
    assert test.to_pandas()["statistic"].tolist() == [2]
