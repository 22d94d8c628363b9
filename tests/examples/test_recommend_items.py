import re
import runpy
from pathlib import Path


def test_recommendations_beat_best_sellers_and_leave_out_what_was_bought(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/recommend_items.py"))["main"]()
    offer, *scores = capsys.readouterr().out.splitlines()
    bought, offered = (set(re.findall(r"\d+", part)) for part in offer.split("offer"))
    ours, best_sellers = (int(re.findall(r"(\d+)%", line)[0]) for line in scores)
    assert (len(offered), bought & offered) == (10, set())
    assert ours > 40 > 5 > best_sellers
