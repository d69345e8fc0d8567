"""Fit the experts that need no donors: the Gaussian pre-fills, the mixtures, the autoencoder and the trees."""

from lsi_spark.donors.kmeans import local_kmeans, nearest_centres
from lsi_spark.methods.description import Training
from lsi_spark.methods.lsi.budget import Budget
from lsi_spark.methods.lsi.experts import Experts
from lsi_spark.methods.lsi.mixture import Mixture, fit_mixture
from lsi_spark.methods.lsi.network import Network
from lsi_spark.methods.lsi.network_training import train_autoencoder
from lsi_spark.methods.lsi.prefill import Prefiller
from lsi_spark.numerics.arrays import RowsByColumns, RowsByFeatures
from lsi_spark.numerics.gaussian import complete_in_blocks, fit_gaussians
from lsi_spark.numerics.holdout import TrainingFold
from lsi_spark.numerics.sample import Sample
from lsi_spark.numerics.scaling import Scaler
from lsi_spark.numerics.threads import in_parallel
from lsi_spark.progress import progress_bar

MOST_CELLS = 30_000_000  # of features, of which training holds about ten copies


def fit_experts(
    training: Training, scaler: Scaler, hidden_cells: list[RowsByColumns], budget: Budget
) -> tuple[list[Experts], Experts]:
    """For each fold, experts that have not seen its cells; and the experts of all the folds together."""
    sample, places = training.sample.first_with_places(max(MOST_CELLS // scaler.features, 1000))
    z, known = scaler.standardize(sample.values)
    folds = [cells[places][:, scaler.source].astype(z.dtype) for cells in hidden_cells]
    settings, views = training.settings, (z, scaler.warped(z))
    few, rows = sample.first_with_places(budget.em_rows)
    linear, warped = in_parallel(
        lambda view: fit_gaussians(
            view[rows],
            known[rows],
            few.weights,
            [f[rows] for f in folds],
            budget.em_iterations,
            budget.solver_steps,
            settings.seed,
        ),
        views,
    )
    members = []
    with progress_bar("Training", len(folds) * budget.recipe.steps, settings.progress) as bar:
        for number, hidden in enumerate(folds):
            prefiller = Prefiller(scaler, linear[0][number], warped[0][number], budget.waves)
            seed, visible = settings.seed * 100 + number, known * (1 - hidden)
            linear_mixtures, warped_mixtures = _mixtures(prefiller, views, visible, sample, budget.mixture_sizes, seed)
            fold = TrainingFold(z, visible, hidden, training.shape.targets, sample.weights)
            networks: tuple[Network, ...] = ()
            if settings.autoencoder:
                networks = (train_autoencoder(prefiller, fold, budget.recipe, seed, budget.device, bar.update),)
            members.append(Experts(prefiller, networks, linear_mixtures, warped_mixtures))
    joined = Experts(
        Prefiller(scaler, linear[1], warped[1], budget.waves),
        sum((member.networks for member in members), ()),
        sum((member.linear_mixtures for member in members), ()),
        sum((member.warped_mixtures for member in members), ()),
    )
    return members, joined


def _mixtures(
    prefiller: Prefiller,
    views: tuple[RowsByFeatures, RowsByFeatures],
    visible: RowsByFeatures,
    sample: Sample,
    sizes: tuple[int, ...],
    seed: int,
) -> list[tuple[Mixture, ...]]:
    p = prefiller.scaler.numbers

    def fit_view(view: int) -> tuple[Mixture, ...]:
        gaussian = (prefiller.linear, prefiller.warped)[view]
        completed = complete_in_blocks(gaussian, views[view], visible)[:, :p]
        centres = [local_kmeans(completed, size, (seed * 31 + size + view) % 2**31, iterations=3) for size in sizes]
        labels = [nearest_centres(completed, start)[:, 0] for start in centres]
        return tuple(fit_mixture(completed, visible[:, :p], sample, start, gaussian.ridge) for start in labels)

    return in_parallel(fit_view, (0, 1)) if sizes else [(), ()]
