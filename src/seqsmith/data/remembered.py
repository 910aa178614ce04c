"""A model remembers the table that it was trained on, and finds the same columns in later ones."""

from collections.abc import Callable, Sequence
from typing import Any

from seqsmith.data.dataset import Dataset
from seqsmith.data.options import ReadOptions, TrainedTable
from seqsmith.data.table import Table, matching_columns

Found = dict[str, list[int]]  # by role, the table's columns that hold it
_READING = "reading"  # in `Dataset.info`


def noting(data: Dataset, **options: Any) -> Dataset:
    """The same data, with reading options that a model of it should keep."""
    return data.with_info(**{_READING: noted(data) | options})


def noted(data: Dataset) -> dict[str, Any]:
    """What reading found out about the data, as settings of the section `data`."""
    return data.info.get(_READING, {})


def with_label_type(data: Dataset, table: Table, role: str) -> Dataset:
    """Note the type of a role's values, if its column has one other than text."""
    numbers = noted(data).get("table", {}).get("numbers", {}).get(role)
    label_type = numbers and table.value_type(numbers[0] - 1)
    return noting(data, label_type=label_type) if label_type else data


def typed_label(label: str, trained: ReadOptions) -> str | int | bool:
    """A label as the training data had it, which may be as a number or a truth value."""
    if trained.label_type == "integer" and label.removeprefix("-").isdecimal():  # --init may add others
        return int(label)
    return {"true": True, "false": False}.get(label, label) if trained.label_type == "boolean" else label


def as_trained(options: ReadOptions, train: Dataset) -> ReadOptions:
    """The options for validation or test data that goes with this training data."""
    return ReadOptions.parse(options.model_dump(exclude_none=True) | noted(train))


def describe(table: Table, found: Found) -> dict[str, Any]:
    """The values of a `TrainedTable`."""
    found = {role: columns for role, columns in found.items() if columns}
    names = {role: [table.names[at] for at in columns] for role, columns in found.items() if table.names}
    numbers = {role: [at + 1 for at in columns] for role, columns in found.items()}
    return {"names": names, "numbers": numbers, "width": table.width}


def recall(names: Sequence[str], trained: TrainedTable | None, meaning: Callable[[str], str]) -> Found:
    """The columns of each role that has them all among `names`: spelled alike, or with the same `meaning`."""
    found = {}
    for role, wanted in trained.names.items() if trained else ():
        columns = [
            matching_columns(names, name)
            or [at for at, own in enumerate(names) if meaning(own) == meaning(name)]
            for name in wanted
        ]
        if all(wanted) and all(len(matches) == 1 for matches in columns):
            found[role] = [at for (at,) in columns]
    taken = [at for columns in found.values() for at in columns]
    return found if len(set(taken)) == len(taken) else {}


def recall_places(table: Table, trained: TrainedTable | None, roles: Sequence[str]) -> Found:
    """The columns of a table without a header, if it is as wide as in training or has only the inputs."""
    if trained is None or table.names is not None or not trained.numbers.keys() >= set(roles):
        return {}
    if table.width == trained.width:
        return {role: [number - 1 for number in trained.numbers[role]] for role in roles}
    is_inputs_alone = len(roles) == 1 and table.width == len(trained.numbers[roles[0]])
    return {roles[0]: list(range(table.width))} if is_inputs_alone else {}
