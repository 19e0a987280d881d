"""Find, label and export episodes, and look at them in pandas."""

import rollbook

with rollbook.Book() as book:
    book.add(
        rollbook.collect_episode("blackjack", None, lambda _: {"action": "Stick"}, seed=n) for n in range(50)
    )
    book.label("good", where="success:true", note="Won.")
    print(next(book.find("label:good")).final_observation["text"])
    print(book.dataframe().groupby("label", dropna=False)["return"].agg(["mean", "count"]))
    print(book.export("train.jsonl").rows, "rows")
