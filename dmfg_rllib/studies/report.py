"""The report on a study or a single run: one page that holds all it shows, and files to reuse."""

import base64
import json
import re
import tempfile
from collections.abc import Iterator
from importlib.resources import files

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure

from dmfg_rllib.config.layers import flatten
from dmfg_rllib.errors import InputError
from dmfg_rllib.runs.checkpoint import Checkpoint
from dmfg_rllib.settings_model import as_name
from dmfg_rllib.storage import Folder
from dmfg_rllib.studies import figures
from dmfg_rllib.studies.definition import Arm, Study, StudySettings
from dmfg_rllib.studies.findings import Findings
from dmfg_rllib.studies.record import INDEX, RESULTS, Index, read
from dmfg_rllib.studies.schedule import Schedule
from dmfg_rllib.studies.statistics import LEAST_SEEDS, Estimate
from dmfg_rllib.studies.tables import tables

PAGE, _MARK = "report.html", b'content="dmfg report"'


def write_report(source: Folder, out: Folder, trust: bool) -> Folder:
    """It replaces an earlier report in `out`. Returns the page's location."""
    try:
        if (present := out.names()) and not (PAGE in present and _MARK in out.read(PAGE)):
            raise InputError(f"{out} is not empty, and holds no report. Choose another --out.")
        if (source.path is None or source.path.is_dir()) and INDEX in source.names():
            index = read(source, INDEX, Index)
            conditions = [Findings(each, source / RESULTS) for each in index.conditions]
            caveat = None
        else:
            index, conditions = _study_of_one(source, trust)
            caveat = Checkpoint.open(source).caveat
        if not any(each.runs for each in conditions):
            raise InputError(f"No run of {source} has finished. Run `dmfg study` to go on with it.")
        with mpl.rc_context(figures.STYLE):
            contents = _contents(index, conditions, caveat)
        for name, data in contents.items():
            out.write(name, data)
    except OSError as error:
        raise InputError(f"Cannot write the report to {out}: {error.strerror or error}.") from None
    return out / PAGE


def _study_of_one(run: Folder, trust: bool) -> tuple[Index, list[Findings]]:
    checkpoint = Checkpoint.open(run)
    settings = checkpoint.settings
    if not trust:
        checkpoint.require_trust(settings.named_code(), "add --trust")
    both = ["scripted", "random"] if settings.game.scripted() else None
    design = StudySettings(seeds=[settings.seed], opponents=both)
    title = str(run).partition("?")[0].rstrip("/").rpartition("/")[2]
    study = Study(title, design, {"": [Arm("", as_name(settings.algo), settings)]}, {"": {}})
    schedule = Schedule(study, lambda arm, seed: run)
    with tempfile.TemporaryDirectory() as scratch:
        for measurement in schedule.measurements.values():
            measurement.make(Folder.at(scratch))
        return schedule.index, [Findings(schedule.index.conditions[0], Folder.at(scratch))]


def _contents(index: Index, conditions: list[Findings], caveat: str | None) -> dict[str, bytes]:
    contents = {PAGE: b""} | dict(tables(conditions))  # the page first: it marks the folder as ours

    def picture(figure: Figure | None, *name: str) -> str | None:
        if figure is None:
            return None
        stem = re.sub(r"\W+", "-", " ".join(name)).strip("-")
        for kind in ("pdf", "svg"):
            contents[f"{stem}.{kind}"] = figures.as_file(figure, kind)
        return _inline(contents[f"{stem}.svg"], "svg+xml")

    jinja = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    jinja.filters |= {"words": figures.in_words, "estimate": _as_text, "inline": _inline}
    template = jinja.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    versions = {pair for each in conditions for run in each.runs for pair in run.versions.items()}
    contents[PAGE] = template.render(
        index=index,
        caveat=caveat,
        conditions=conditions,
        varied=dict.fromkeys(key for each in index.conditions for key in each.varied),
        versions=sorted(versions),
        figures=figures,
        picture=picture,
        settings_rows=_settings_rows,
        least_seeds=LEAST_SEEDS,
    ).encode()
    return contents


def _inline(image: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def _as_text(value: Estimate | None, name: str) -> str:
    def spelt(number: float) -> str:
        if "rate" in name.split("_"):
            return f"{number:.1%}"
        return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.3g}"

    if value is None:
        return ""
    if value.high - value.low > 1e-9 * abs(value.mean):
        return f"{spelt(value.mean)} ({spelt(value.low)} to {spelt(value.high)})"
    return spelt(value.mean)


def _settings_rows(findings: Findings) -> Iterator[tuple[str, list[str]]]:
    """One value if the arms agree, and else each arm's."""
    by_arm = [dict(flatten(each)) for each in findings.condition.settings.values()]
    for key in dict.fromkeys(key for values in by_arm for key in values if key != "seed"):
        values = [json.dumps(each.get(key), ensure_ascii=False) for each in by_arm]
        yield key, values if len(set(values)) > 1 else values[:1]
