"""Names by which settings can tell a table's columns apart."""

from collections.abc import Callable, Iterable


def unique_names(labels: Iterable[object], compared_as: Callable[[str], str] = str, blank: str = "") -> list[str]:
    """A distinct string for each label. A repeat of `age` is `age_2`, and a name that was typed never gives way.

    An empty label becomes `blank`, formatted with its position.
    """
    given = list(map(str, labels))
    typed, names = set(map(compared_as, given)), dict[str, str]()
    for position, label in enumerate(given, 1):
        stem = label or blank.format(position)
        name, copy = stem, 1
        while compared_as(name) in names or (name != label and compared_as(name) in typed):
            copy += 1
            name = f"{stem}_{copy}"
        names[compared_as(name)] = name
    return list(names.values())
