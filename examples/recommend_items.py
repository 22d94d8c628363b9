"""From a table of orders to recommendations that leave out what was bought.

python examples/recommend_items.py [orders.csv]

The table has a row for each item of an order, in the columns `order` and `item`. Without one,
this makes up a shop. One item of each of the last baskets is hidden, to see how often it is found.
"""

import sys

import numpy as np
import pandas as pd

import fastvec as fv


def made_up_orders(n_orders: int = 20_000) -> pd.DataFrame:
    """Each order takes six items from one of 50 aisles."""
    rng = np.random.default_rng(0)
    aisles = rng.integers(50, size=n_orders).repeat(6)
    items = 100 * aisles + (30 * rng.random(len(aisles)) ** 2).astype(int)
    return pd.DataFrame({"order": np.arange(n_orders).repeat(6), "item": items})


def main(path: str | None = None) -> None:
    orders = pd.read_csv(path) if path else made_up_orders()
    baskets = orders.drop_duplicates(["order", "item"]).groupby("order")["item"].agg(list).tolist()
    split = len(baskets) * 9 // 10
    model = fv.Word2Vec(32, window=None, subsample=0, noise_exponent=0, random_state=0)
    model.fit(baskets[:split])

    tests = [basket for basket in baskets[split:] if len(basket) > 1]
    bought, hidden = [basket[:-1] for basket in tests], [basket[-1] for basket in tests]
    # A basket's mean vector times an item's context vector scores how well the item fits in.
    queries = model.vectors_.embed(bought)
    offers = model.context_vectors_.search(queries, 10, metric="dot", exclude=bought).keys
    popular = model.vectors_.keys()[:10]
    print(f"with {bought[0]}, offer {offers[0]}")
    for name, lists in ("fastvec", offers), ("best sellers", [popular] * len(tests)):
        found = np.mean([item in offered for item, offered in zip(hidden, lists, strict=True)])
        print(f"{name}: the hidden item is among ten offers in {found:.0%} of baskets")


if __name__ == "__main__":
    main(*sys.argv[1:])
