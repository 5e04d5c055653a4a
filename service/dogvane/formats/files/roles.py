"""Which of a table's columns is the label, which are features, and which are left out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dogvane.errors import InvalidInput, quoted
from dogvane.features.schema_state import is_within
from dogvane.formats.files.chunks import Table
from dogvane.formats.files.names import find, listed, name_key, respelled
from dogvane.formats.files.options import FileOptions, InvalidLine
from dogvane.formats.files.task import Task
from dogvane.samples.values import name_fault


@dataclass
class Roles:
    """Which column has which role. Columns are given by their place, counted from 0."""

    features: dict[int, str] = field(default_factory=dict)
    unnamed: list[int] = field(default_factory=list)
    label: int | None = None
    weight: int | None = None
    id: int | None = None
    time: int | None = None
    label_time: int | None = None
    ignored: list[str] = field(default_factory=list)
    """The columns that the option `ignore` named, as the table spells them."""
    notes: list[str] = field(default_factory=list)
    time_name: str | None = None
    """The feature that is the time, even if it is ignored."""

    def unread(self, width: int) -> frozenset[int]:
        read = {self.label, self.weight, self.id, self.time, self.label_time}
        read.update(self.features, self.unnamed)
        return frozenset(place for place in range(width) if place not in read)


def roles_of(table: Table, task: Task) -> Roles:
    options, schema = task.options, task.schema
    names = _shown_names(table)

    def given(name: str | None, flag: str, needed: bool = True) -> int | None:
        if name is None:
            return None
        return place_of(name, flag, table, options) if needed else _place(name, names)

    label = len(names) - 1 if task.labelled or len(names) == len(schema.names) + 1 else None
    if options.label is not None or table.has_header:
        label = given(options.label or "label", "label", task.labelled)
    weight = given(options.weight, "weight", task.labelled)
    id_, time = given(options.id, "id"), given(options.time, "time")
    label_time = given(options.label_time, "label_time")
    if not table.has_header:
        # An ignored column is also known by the name that it would have had as a feature.
        rest = [p for p in range(len(names)) if p not in (label, weight, id_, label_time)]
        unused = dict(zip(_by_place(len(rest), ()), rest, strict=True))
        asked = [str(unused[name] + 1) if name in unused else name for name in options.ignore]
        task = replace(task, options=replace(options, ignore=tuple(asked)))
    left_out, ignored = _ignored(names, table, task)
    own_names = respelled(names, task.known_names)
    for_history = {
        place for place in left_out if task.feeds_history(own_names[place], place == time)
    }
    taken = {label, weight, id_, label_time, *(left_out - for_history)}
    if not task.labelled and options.label is None and "label" in schema.index:
        taken.discard(label)
    places = [place for place in range(len(names)) if place not in taken]
    unnamed = [place for place in places if table.has_header and not table.names[place]]
    notes = ["column 1 has no name, and is left out as an index"] if 0 in unnamed else []
    places = sorted(set(places) - set(unnamed))
    if table.has_header:
        known = [*task.known_names, *(schema.settings.ignore or ())]
        spelled = respelled([names[place] for place in places], known)
    else:
        spelled = _by_place(len(places), schema.names)
    features = {
        p: name
        for p, name in zip(places, spelled, strict=True)
        if not schema.ignores(name) or task.feeds_history(name, p == time)
    }
    ignored += [n for p, n in features.items() if p in for_history and not is_within(n, ignored)]
    time_name = None if time is None else features.get(time) or table.names[time] or None
    _check_names(features, table, task)
    if not task.labelled and not options.over_http:
        features = _known_only(features, task, notes)
    if not task.labelled:
        label = weight = None
    unnamed = [place for place in unnamed if place and place != time]
    return Roles(features, unnamed, label, weight, id_, time, label_time, ignored, notes, time_name)


def _by_place(count: int, known: Sequence[str]) -> list[str]:
    return [known[place] if place < len(known) else f"x{place}" for place in range(count)]


def _place(name: str, names: list[str]) -> int | None:
    place = find(name, names)
    if place is None and name.isascii() and name.isdigit() and len(name) < 9:
        return int(name) - 1 if 0 < int(name) <= len(names) else None
    return place


def _ignored(names: list[str], table: Table, task: Task) -> tuple[set[int], list[str]]:
    """The places of the ignored columns, and the names to keep in the setting `ignore`.

    As in that setting, commas separate names, and `card` also stands for `card.country`.
    """
    places: set[int] = set()
    spelled = []
    for given in task.options.ignore:
        for name in [given] if find(given, names) is not None else given.split(","):
            name, key = name.strip(), name_key(name)
            place = _place(name, names)
            below = [p for p, other in enumerate(names) if name_key(other).startswith(f"{key}.")]
            if place is not None:
                places.add(place)
                name = table.names[place]
            elif below:
                places.update(below)
                name = ".".join(names[below[0]].split(".")[: key.count(".") + 1])
            elif task.labelled and find(name.partition(".")[0], names) is None:
                place_of(name, "ignore", table, task.options)
            spelled.append(name)
    # A name is not saved if, as a setting, it would also drop a column that is kept.
    kept = [name for place, name in enumerate(names) if place not in places]
    alone = [n for n in spelled if n and not any(f"{k}.".startswith(f"{n}.") for k in kept)]
    return places, alone


def place_of(name: str, flag: str, table: Table, options: FileOptions) -> int:
    """The column that a flag names."""
    names = _shown_names(table)
    if (place := _place(name, names)) is not None:
        return place
    wanted = f"for {options.flag(flag, name)}"
    if flag in ("label", "id"):
        wanted = f"for the {flag}s; name theirs with {options.flag(flag, 'COLUMN')}"
    if len(names) == 1 and " " in names[0]:
        wanted += f", and if spaces separate the columns, pass {options.flag('delimiter', 'space')}"
    elif flag == "label" and table.form.endswith("-separated"):
        wanted += f", or if there is no header, pass {options.flag('header', '0')}"
    reason = f"among {listed(names, 20)} there is no column {quoted(name)} {wanted}"
    raise InvalidLine(reason, table.header_line)


def _shown_names(table: Table) -> list[str]:
    return [name or f"column {place + 1}" for place, name in enumerate(table.names)]


def _check_names(features: dict[int, str], table: Table, task: Task) -> None:
    line, flag = table.header_line, task.options.flag
    if not features:
        raise InvalidLine(
            f"no column is left to be a feature; if the file is not {table.form}, pass"
            f" {flag('delimiter', 'NAME')}, as in {flag('delimiter', 'space')}",
            line,
        )
    label = task.options.label or "label"
    met = {label} if task.labelled and label in table.names else set()
    for place, name in features.items():
        if fault := name_fault(name, "a column's name"):
            raise InvalidLine(fault, line, name)
        if name in met:
            ignore = flag("ignore", str(place + 1))
            raise InvalidLine(
                f"two columns have this name; rename one, or pass {ignore}", line, name
            )
        met.add(name)


def _known_only(features: dict[int, str], task: Task, notes: list[str]) -> dict[int, str]:
    """Keep only the columns that the model knows, since no other can change a prediction."""
    schema = task.schema
    if not schema.names or len(schema.names) >= schema.limits.max_features:
        return features
    parents = {name[:at] for name in schema.names for at, c in enumerate(name) if c == "."}
    known = {
        place: name
        for place, name in features.items()
        if name in schema.index or name in parents or schema.feeds_history(name)
    }
    if not known:
        raise InvalidInput(
            f"the model knows none of the columns {listed(list(features.values()))};"
            f" its features are {listed(schema.names)}"
        )
    if unknown := [name for place, name in features.items() if place not in known]:
        notes.append(f"the model does not know {listed(unknown)}; left out")
    return known
