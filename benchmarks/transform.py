"""A fitted model's throughput and one-row latency on pandas: python benchmarks/transform.py"""

import timeit
from statistics import median

import lsi_spark
from lsi_spark.synthetic import synthetic_records, with_gaps

TRAINING_ROWS, NEW_ROWS = 10_000, 20_000

if __name__ == "__main__":
    train, new = with_gaps(synthetic_records(TRAINING_ROWS)), with_gaps(synthetic_records(NEW_ROWS, seed=5))
    lsi = lsi_spark.fit(train, progress=False)
    models = {"lsi": lsi, "lsi without donors": lsi_spark.Model(lsi.fitted.without_donors())}
    models |= {method: lsi_spark.fit(train, method=method, progress=False) for method in ("knn", "em", "mean")}
    for name, model in models.items():
        batch = timeit.timeit(lambda model=model: model.transform(new), number=1)
        model.transform(new[:500])  # prepares each cluster's donors
        rows = [
            timeit.timeit(lambda model=model, at=at: model.transform(new[at : at + 1]), number=1) for at in range(30)
        ]
        print(f"{name}: {NEW_ROWS / batch:,.0f} rows a second; one row in {1000 * median(rows):.0f} ms", flush=True)
