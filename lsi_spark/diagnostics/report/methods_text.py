"""A paragraph for a paper's methods section, from what a run really did."""

from lsi_spark.diagnostics.report.figures import count
from lsi_spark.methods import describe
from lsi_spark.pipeline.fitted import Fitted
from lsi_spark.summary import Summary
from lsi_spark.version import __version__


def methods_paragraph(model: Fitted, summary: Summary) -> str:
    settings, columns = model.settings, summary.columns
    filled = [column for column in columns if column.filled and column.gaps]
    used = sum(column.role != "carried" for column in columns)
    sentences = [
        f"Of {used:,} variables in {count(summary.counted_rows)} rows, {len(filled):,} had missing values "
        f"({count(sum(column.gaps or 0 for column in filled))} cells) and were imputed.",
        f"We used lsi-spark {__version__} (seed {settings.seed}) to {_action(model, summary)}.",
    ]
    if (rows := summary.facts.get("draw_rows", summary.sample_rows)) < summary.rows:
        more = "; the trees learned from more" * bool({"tree_rows", "series_rows"} & {*summary.facts})
        sentences.append(f"Models were fitted on a sample of {rows:,} rows{more}.")
    if settings.patient:
        unit = "the bootstrap resampled whole patients" if model.imputer.drawers else "any donors were other patients"
        history = model.imputer.history
        seen = (
            "all of its patient's other rows" if history and history.look_ahead else "only its patient's earlier rows"
        )
        sentences.append(f"Rows were grouped by patient: {unit}, and each row was informed by {seen}.")
    if settings.outcome:
        drawn = any(column.target for column in model.imputer.layout.columns if column.name in settings.outcome)
        use = "included in" if model.imputer.drawers else "left out of"
        gaps = "its own gaps were imputed" if drawn else "was not imputed"
        sentences.append(f"The outcome ({', '.join(settings.outcome)}) was {use} the imputation model, and {gaps}.")
    if settings.estimate == "median":
        sentences.append("Numbers were imputed by their conditional median.")
    if limited := [column.name for column in model.imputer.layout.columns if column.tail]:
        sentences.append(
            f"In {', '.join(limited)}, a result beyond a reporting limit entered the model as its expected value under "
            "a censored normal or lognormal distribution, and any result reported as absent or not detected as 0."
        )
    if null_count := sum(bool(column.reason) for column in filled):
        sentences.append(f"In {null_count:,} variables, values were left missing in rows to which they do not apply.")
    if summary.rules:
        sentences.append(
            f"Imputed values were made to keep the rules between variables ({len(summary.rules):,} in all)."
        )
    if settings.shift:
        amounts = ", ".join(f"{name} by {amount:+g}" for name, amount in settings.shift.items())
        sentences.append(f"As a sensitivity analysis, imputed values were shifted ({amounts}), and other gaps redrawn.")
    ratios = sorted(c.error / c.mean_error for c in filled if c.error is not None and c.mean_error)
    if ratios:
        sentences.append(
            f"On observed cells that were held out from fitting and weighted to resemble the missing ones, the median "
            f"variable's error was {ratios[len(ratios) // 2]:.2f} "
            "times that of mean or mode imputation."
        )
    sentences.append("The method assumes that values are missing at random, which the data cannot confirm.")
    if not model.imputer.drawers:
        sentences.append("As this is single imputation, standard errors from the filled table are too small.")
    return " ".join(sentences)


def _action(model: Fitted, summary: Summary) -> str:
    settings, facts = model.settings, summary.facts
    if model.imputer.drawers:
        return f"draw {settings.draws} imputations by {facts.get('draws', 'a multivariate normal distribution')}"
    return "replace each by " + describe(summary.method).words(settings, facts)
