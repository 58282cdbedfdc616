"""Load what the `data` settings name: files of rows, a graph alone, or the demo."""

from dataclasses import replace

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.dataset import Dataset
from mdrl_scale.data.featuriser import Features
from mdrl_scale.data.formats.files import find_files
from mdrl_scale.data.formats.ids import RowIndex
from mdrl_scale.data.formats.memory import place
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.nodes.edges import read_edges
from mdrl_scale.data.nodes.featuriser import NodeFeaturiser
from mdrl_scale.data.table.fit import fit_in_memory
from mdrl_scale.embed.deepwalk import deepwalk
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reading.files import LabelFile
from mdrl_scale.labels.reading.list_files import read_list
from mdrl_scale.labels.reading.raw import raw_labels
from mdrl_scale.labels.reviews.following import Follower
from mdrl_scale.labels.reviews.row_content import RowContent
from mdrl_scale.labels.reviews.subject import FixedRows, GraphRows, TableRows
from mdrl_scale.labels.splits import hide_labels
from mdrl_scale.load.addresses import fix_versions
from mdrl_scale.load.features import read_features
from mdrl_scale.load.files import OpenFiles
from mdrl_scale.load.labels import check_teachable, collect_labels, label_name
from mdrl_scale.load.node_checks import check_graph_settings, check_label_columns, node_warnings
from mdrl_scale.load.nodes import find_nodes, read_truth
from mdrl_scale.load.remembered import Memory
from mdrl_scale.runtime.job import Job

DEMO_LABELS_PER_CLASS = 10


def load_dataset(
    settings: DataSettings,
    job: Job,
    *,
    need_labels: bool = True,
    has_llm: bool = False,
    memory: Memory | None = None,
) -> Dataset:
    """A collective: read the rows and their labels.

    `need_labels` refuses data that nothing can be learnt from, not even with the LLM of `has_llm`.
    `memory` adds the answers that a run folder keeps.
    Content, such as texts, is only hashed. `embed_content` turns it into features.
    """
    fix_versions(settings, job.ranks)
    memory = memory or Memory(settings)
    if settings.path is not None:
        data = _of_files(settings, memory, job, need_labels)
    elif settings.edges:
        data = _of_graph(settings, memory, job, need_labels)
    else:
        data = _demo(settings, memory, job)
    _warn(memory.warnings, job)
    data = replace(data, notes=memory.notes + data.notes, warnings=data.warnings + memory.warnings)
    if need_labels:
        check_teachable(data, has_llm)
    return data


def _of_files(typed: DataSettings, memory: Memory, job: Job, need_labels: bool) -> Dataset:
    """Read a table, arrays or a folder, and join the labels and the edges to its rows."""
    files = OpenFiles.of(typed, need_labels, memory)
    data, settings = files.data, files.settings
    features, cells = read_features(data, files.columns, settings, job)
    index, id_notes = files.index(cells, features.rows.shape[0])
    content = RowContent(data, features.featuriser, features.content, index.count, settings, job)
    follower = Follower(content, features.key, has_ids=index.ids is not None)

    memory.recognise(TableRows(content, index, features.key))
    own, weak = files.own_labels(cells, index), files.weak_labels(cells, index)
    given = memory.read(own, index, follower, files.class_list, need_labels)
    collector, labels = collect_labels(
        given, index, settings, need_labels, listed=files.class_list, weak=weak
    )
    truth = files.truth(cells, index, follower)
    warnings = follower.warnings + collector.warnings + features.warnings
    _warn(warnings + files.id_warnings(index), job)
    groups = files.groups(cells, index)
    edges, edge_notes = read_edges(files.edges, settings, index) if files.edges else (None, [])
    notes = features.notes + id_notes + files.label_notes + follower.notes + collector.notes
    return Dataset.of(
        features,
        replace(labels, groups=groups),
        answers=collector.answers,
        class_list=collector.class_list,
        votes=collector.votes,
        ids=index.ids,
        truth=collector.truth(truth) if truth else None,
        edges=edges,
        label_name=label_name(typed, files.labels),  # not a tool's own column, such as annotations
        from_text=data.from_text,
        table=data if isinstance(data, Table) else None,
        arrays=None if isinstance(data, Table) else data,
        notes=notes + edge_notes,
        warnings=warnings,
    ).with_tails(data.place, job)


def _of_graph(settings: DataSettings, memory: Memory, job: Job, need_labels: bool) -> Dataset:
    """Take a graph's nodes for the rows, with features that come from the edges alone."""
    check_graph_settings(settings, need_labels, memory.has_any)
    paths, files = find_files(settings.edges or "", "data.edges"), memory.open(settings)
    check_label_columns(settings, files)
    listed = read_list(settings.classes, settings)
    nodes = find_nodes(paths, memory.named_files, settings)
    edges, edge_notes = read_edges(paths, settings, nodes.index)
    memory.recognise(GraphRows(edges, nodes.index))
    if plain := memory.plain_files():  # labels add nodes, so only those of this graph may
        nodes = find_nodes(paths, plain + memory.named_files, settings)
        edges, edge_notes = read_edges(paths, settings, nodes.index)
    index = nodes.index

    given = memory.read([], index, class_list=listed, need_labels=need_labels)
    collector, labels = collect_labels(given, index, settings, need_labels, listed=listed)
    warnings = collector.warnings + node_warnings(collector.labelled, edges, index)
    _warn(warnings, job)
    truth, truth_notes = None, list[str]()
    if settings.truth is not None:
        file = LabelFile(find_files(settings.truth, "data.truth"), "data.truth", settings)
        true_labels, truth_notes = read_truth(file, index)
        truth, truth_notes = collector.truth(true_labels), truth_notes + file.encoding_notes

    vectors, key = deepwalk(edges, job)
    note = f"There is no data.path, so the {index.count:,} nodes are embedded by random walks."
    notes = [note, *nodes.notes, *collector.notes, *edge_notes, *truth_notes]
    return Dataset.of(
        Features(vectors, NodeFeaturiser(vectors, index.ids), key),
        labels,
        answers=collector.answers,
        class_list=collector.class_list,
        ids=index.ids,
        truth=truth,
        edges=edges,
        label_name=label_name(settings, files),
        from_text=nodes.from_text,
        notes=notes + [note for file in files for note in file.encoding_notes],
        warnings=warnings,
    )


def _demo(settings: DataSettings, memory: Memory, job: Job) -> Dataset:
    """Load scikit-learn's digits. More labels, such as a filled-in review.csv, may be added."""
    from sklearn.datasets import load_digits

    if replace(settings, labels=None) != DataSettings():
        raise InputError(
            "The data settings need data.path=FILE, or data.edges=FILE for a graph with no "
            "features. Leave them out to run the demo."
        )
    X, truth = load_digits(return_X_y=True)
    index, files = RowIndex("the demo", len(X)), memory.open(settings)
    memory.recognise(FixedRows("the demo"))
    shown = hide_labels(truth, DEMO_LABELS_PER_CLASS, seed=job.seed).astype(int)
    given = memory.read([raw_labels(shown, "the demo")], index)
    collector, labels = collect_labels(given, index, settings, need_labels=True)
    _warn(collector.warnings, job)
    data = Dataset.of(
        fit_in_memory(X),
        labels,
        answers=collector.answers,
        truth=collector.truth(raw_labels(truth, "the demo")),
        label_name=label_name(settings, files),
    )
    return replace(data.with_tails(place, Job()), notes=collector.notes)


def _warn(warnings: list[tuple[str, str]], job: Job) -> None:
    for message, advice in warnings:
        job.warn(message, advice)
