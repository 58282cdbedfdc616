"""A W&B workspace for the runs of a project. It needs the `dashboard` extra and a W&B login.

python -m mdrl_scale.report.dashboard ENTITY [PROJECT]
"""

import argparse
from typing import Any

from mdrl_scale.errors import InputError
from mdrl_scale.report.tracking import DEFAULT_PROJECT


def workspace(entity: str, project: str = DEFAULT_PROJECT) -> Any:
    """Define the workspace of a W&B user or team's project. Only its `save` sends anything."""
    try:
        import wandb_workspaces.reports.v2 as wr
        import wandb_workspaces.workspaces as ws
    except ImportError:
        raise InputError('The dashboard needs: pip install "mdrl-scale[dashboard]"') from None

    def bars(title: str, *metrics: str) -> Any:
        return wr.BarPlot(title=title, metrics=list(metrics))

    def table(name: str) -> Any:
        return wr.WeavePanelSummaryTable(table_name=name)

    axes: list[Any] = [
        wr.Config(name) for name in ("embed.name", "graph.name", "graph.k", "propagate.name")
    ]
    sections = {
        "Result": [
            bars("Accuracy", "estimated_accuracy", "accuracy"),
            bars("Baselines", "baselines/logistic", "baselines/commonest_class"),
            wr.ScatterPlot(
                title="Accuracy against time",
                x=wr.SummaryMetric("seconds/total"),
                y=wr.SummaryMetric("estimated_accuracy"),
            ),
            wr.ParallelCoordinatesPlot(
                title="Settings against accuracy",
                columns=[
                    wr.ParallelCoordinatesPlotColumn(metric=metric)
                    for metric in (*axes, wr.SummaryMetric("estimated_accuracy"))
                ],
            ),
            table("candidates"),
        ],
        "Classes": [
            wr.MediaBrowser(title="Raw and learned spaces", media_keys=["embedding_plot"]),
            wr.CustomChart(
                query={"summaryTable": {"tableKey": "confusion_table"}},
                chart_name="wandb/confusion_matrix/v1",
                chart_fields={name: name for name in ("Actual", "Predicted", "nPredictions")},
                chart_strings={"title": "Held-out labels"},
            ),
            table("per_class"),
        ],
        "Training and solving": [
            wr.LinePlot(title="Loss", x="train/step", y=["train/loss", "train/held_out_loss"]),
            wr.LinePlot(title="Residual", x="solve/iteration", y=["solve/residual"], log_y=True),
            bars("Search recall", "graph/recall"),
            bars("Parts of the graph", "graph/components"),
        ],
        "Cost": [bars("Seconds", "seconds/total"), table("stages")],
    }
    return ws.Workspace(
        name="mdrl-scale",
        entity=entity,
        project=project,
        sections=[
            ws.Section(name=n, panels=panels, is_open=True) for n, panels in sections.items()
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Save the mdrl-scale dashboard to a W&B project.")
    parser.add_argument("entity")
    parser.add_argument("project", nargs="?", default=DEFAULT_PROJECT)
    arguments = parser.parse_args()
    try:
        print(workspace(arguments.entity, arguments.project).save().url)
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
