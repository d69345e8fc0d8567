"""R's mice as a peer. It needs Rscript, with the package mice."""

import subprocess
import tempfile
from pathlib import Path

import pandas as pd

SCRIPT = """
given <- commandArgs(TRUE)
for (file in list.files(pattern = "^in")) {
  table <- read.csv(file, na.strings = "", stringsAsFactors = TRUE)
  seed <- as.integer(gsub("[^0-9]", "", file)) + 1
  method <- if (given[1] == "default") NULL else given[1]
  drawn <- mice::mice(table, as.integer(given[2]), method, printFlag = FALSE, seed = seed, remove.collinear = FALSE)
  write.csv(mice::complete(drawn, "long"), sub("in", "out", file), row.names = FALSE)
}
"""


def mice_draws(tables: list[pd.DataFrame], method: str, draws: int) -> list[list[pd.DataFrame]]:
    """Each table's completed copies, from one R process. Text is sent as codes that R cannot take for numbers."""
    with tempfile.TemporaryDirectory() as name:
        folder, levels = Path(name), []
        for at, table in enumerate(tables):
            text = table.select_dtypes(exclude="number")
            levels.append(
                {
                    column: {f"L{code}": level for code, level in enumerate(text[column].dropna().unique())}
                    for column in text
                }
            )
            coded = {
                column: text[column].map({level: code for code, level in own.items()})
                for column, own in levels[-1].items()
            }
            table.assign(**coded).set_axis([f"v{n}" for n in range(table.shape[1])], axis=1).to_csv(
                folder / f"in{at}.csv", index=False
            )
        (folder / "run.R").write_text(SCRIPT)
        subprocess.run(["Rscript", "run.R", method, str(draws)], cwd=folder, check=True, capture_output=True)
        results = []
        for at, table in enumerate(tables):
            stacked = pd.read_csv(folder / f"out{at}.csv")
            drawn = stacked.drop(columns=[".imp", ".id"]).set_axis(table.columns, axis=1)
            drawn = drawn.assign(**{column: drawn[column].map(own) for column, own in levels[at].items()})
            results.append([part.reset_index(drop=True) for _, part in drawn.groupby(stacked[".imp"])])
        return results
