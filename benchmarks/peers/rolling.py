"""The usual way to learn from raw payments: rolling windows in pandas, and LightGBM refitted."""

import lightgbm
import numpy as np
import pandas as pd

_WINDOWS = ("1h", "1D", "7D", "90D")
_REFITS = 10
"""Each is on one thread, as `evaluate` is."""


def backtest(path, entities, deadline_days):
    """The scores of the second half, each from a model of the labels that were final by then."""
    table = pd.read_csv(path, parse_dates=["time"])
    columns = {"amount": table["amount"], "hour": table["time"].dt.hour}
    for entity in entities:
        grouped = table.groupby(entity)
        rows = np.concatenate(list(grouped.indices.values()))

        def summed(window, grouped=grouped, rows=rows):
            """The sums of the amounts, labels and events that came earlier in the window."""
            windows = grouped.rolling(window, on="time", closed="left")
            sums = np.column_stack(
                [windows[["amount", "label"]].sum()[["amount", "label"]], windows["amount"].count()]
            )
            return np.nan_to_num(sums)[np.argsort(rows)]

        # The labels of the last week are taken to be still missing.
        recent = summed("7D")
        for window in _WINDOWS:
            sums = summed(window)
            settled = summed(pd.Timedelta(window) + pd.Timedelta("7D")) - recent
            columns[f"{entity}_events_{window}"] = sums[:, 2]
            columns[f"{entity}_amount_{window}"] = sums[:, 0] / np.maximum(sums[:, 2], 1)
            columns[f"{entity}_rate_{window}"] = settled[:, 1] / np.maximum(settled[:, 2], 1)
    features, scores = pd.DataFrame(columns).to_numpy(), []
    for part in np.array_split(np.arange(len(table) // 2, len(table)), _REFITS):
        final = table["time"] <= table["time"][part[0]] - pd.Timedelta(days=deadline_days)
        model = lightgbm.LGBMClassifier(
            n_estimators=200, learning_rate=0.05, reg_lambda=10, verbose=-1, n_jobs=1
        )
        model.fit(features[final], table["label"][final])
        scores.append(model.predict_proba(features[part])[:, 1])
    return np.concatenate(scores)
