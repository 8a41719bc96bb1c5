"""A day's fleet, drawn on the map."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from PIL import Image

from dmfg_rllib.ridepool.events import DayLog, EventType

REQUEST_SECONDS = 120  # how long a request stays on the map


def frames(log: DayLog, title: str = "", most: int = 240) -> Iterator[Image.Image]:
    """Up to `most` evenly spaced moments of the log."""
    xy, settings, requests = log.city.streets.xy, log.settings, log.requests
    canvas, axes = _map(log, title)
    lost = axes.scatter([], [], s=5, color="#e5533d", label="request, lost", animated=True, lw=0)
    won = axes.scatter([], [], s=9, color="#1d9a4a", label="request, accepted", animated=True, lw=0)
    fleet = axes.scatter(
        np.zeros(settings.vehicles),
        np.zeros(settings.vehicles),
        c=np.zeros(settings.vehicles),
        s=np.clip(400 / np.sqrt(settings.vehicles), 6, 45),
        cmap="Blues",
        vmin=0,
        vmax=settings.capacity,
        edgecolors="#10243e",
        linewidths=0.6,
        animated=True,
    )
    figure = canvas.figure
    figure.colorbar(fleet, label="riders in the vehicle", shrink=0.5)
    figure.legend(loc="lower center", ncols=2, frameon=False, markerscale=2)
    status = figure.text(0.5, 0.925, "", ha="center", animated=True)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)

    accepted = np.zeros(len(requests.time), bool)
    accepted[log.of_kind(EventType.ACCEPT)["request"]] = True
    # The log has one row for each vehicle at each batch.
    places = log.of_kind(EventType.PASS)["node"].reshape(-1, settings.vehicles)
    pickups, dropoffs = log.of_kind(EventType.PICKUP), log.of_kind(EventType.DROPOFF)
    batches = max((log.end - log.start) // settings.batch_seconds, 1)
    for batch in np.linspace(0, batches - 1, min(most, batches)).round().astype(int):
        time = log.start + batch * settings.batch_seconds
        since, made = np.searchsorted(requests.time, [time - REQUEST_SECONDS, time], side="right")
        recent = xy[requests.origin[since:made]]
        lost.set_offsets(recent[~accepted[since:made]])
        won.set_offsets(recent[accepted[since:made]])
        boarded, alighted = (
            np.bincount(events["vehicle"][events["time"] <= time], minlength=settings.vehicles)
            for events in (pickups, dropoffs)
        )
        fleet.set_offsets(xy[places[batch]])
        fleet.set_array(boarded - alighted)
        status.set_text(
            f"{time // 3600:02}:{time // 60 % 60:02}    "
            f"{accepted[:made].sum():,} of {made:,} requests accepted"
        )
        canvas.restore_region(background)
        for artist in (lost, won, fleet, status):
            figure.draw_artist(artist)
        yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _map(log: DayLog, title: str) -> tuple[FigureCanvasAgg, Axes]:
    streets = log.city.streets
    width, height = np.ptp(streets.xy, axis=0) + 1
    figure = Figure(figsize=(np.clip(6.3 * width / height + 1.4, 5, 10), 7.2), dpi=100)
    axes = figure.add_axes((0.02, 0.05, 0.94, 0.86), aspect="equal")
    lines = streets.xy[np.column_stack([streets.source, streets.target])]
    axes.add_collection(LineCollection(list(lines), colors="#d4d4d4", linewidths=0.6))
    axes.autoscale()
    axes.set_axis_off()
    heading = f"{log.city.name}, {log.settings.vehicles:,} vehicles"
    figure.suptitle(f"{title}: {heading}" if title else heading, parse_math=False)
    return FigureCanvasAgg(figure), axes
