"""Two slices of a dynamic Bayesian network."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse, FancyArrowPatch, FancyBboxPatch, Patch, Rectangle

from trellium.dbn import DBN, Deterministic
from trellium.dbn.network import Network
from trellium.dbn.nodes import Names, Node, as_names
from trellium.errors import TooLargeError
from trellium.plot.style import GREY, INK, plain

MOST_VARIABLES = 200
_HEIGHT, _ROW, _MARGIN = 0.42, 0.8, 0.3  # inches, which are also the axes' units
_ACROSS, _STATIC, _SHADE = "#0072B2", "#D55E00", "#d9d9d9"


def network_diagram(model: DBN, observed: Names | None = None) -> Figure:
    """Discrete variables are boxes, doubled if deterministic, and continuous ones are ellipses.

    `observed` variables, by default those without children, are shaded.
    """
    network, nodes = model.network, model.nodes
    if len(nodes) > MOST_VARIABLES:
        raise TooLargeError(f"a picture can show {MOST_VARIABLES} variables, not {len(nodes):,}")
    shaded = set(range(len(nodes))).difference(network.inner_variables())
    if observed is not None:
        shaded = set(map(network.number, as_names(observed)))
    width = max(0.9, 0.3 + 0.085 * max(len(plain(node.name, 20)) for node in nodes))
    cells = _cells(network)
    columns = 1 + max((column for column, _ in cells.values()), default=0)
    rows = 1 + max((row for _, row in cells.values()), default=0)
    pitch = width + 0.45
    half = 0.8 + 0.06 * rows + width / 2
    centres = {
        (v, earlier): np.array([(half + column * pitch) * (-1 if earlier else 1), -row * _ROW])
        for v, (column, row) in cells.items()
        for earlier in (True, False)
    }
    static = [v for v, node in enumerate(nodes) if node.static]
    for k, v in enumerate(static):
        centres[v, False] = np.array([(k - (len(static) - 1) / 2) * pitch, 1.2])

    outer = half + (columns - 1) * pitch + width / 2 + _MARGIN
    side, top = max(outer + 0.4, len(static) * pitch / 2), 1.7 if static else 0.7
    bottom = -(rows - 1) * _ROW - 1.0
    figure = Figure(figsize=(2 * side, top - bottom))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-side, side), ylim=(bottom, top))
    axes.set_axis_off()
    for sign, title in (-1, "t - 1"), (1, "t"):
        inner = half - width / 2 - _MARGIN
        box = (sign * inner, bottom + 0.5), sign * (outer - inner), -bottom
        axes.add_patch(Rectangle(*box, facecolor="#f6f6f6", edgecolor="none", zorder=0))
        axes.text(
            sign * (inner + outer) / 2, bottom + 0.28, title, ha="center", va="center", color=GREY
        )
    shapes = {
        key: _draw_node(axes, nodes[key[0]], centre, width, key[0] in shaded)
        for key, centre in centres.items()
    }
    for child, earlier in centres:
        for parent, back in network.parents_of(nodes[child].later):
            if back and earlier:
                continue
            ends = (parent, (back or earlier) and not nodes[parent].static), (child, earlier)
            colour = _ACROSS if back else _STATIC if nodes[parent].static else INK
            _draw_arc(axes, ends, centres, shapes, width, colour)
    return figure


def _cells(network: Network) -> dict[int, tuple[int, int]]:
    """A column and a row for each changing variable. Columns count outward from the gap.

    A variable that only hangs from one other sits beside it, out of the way of the arcs across.
    """
    inner, cells, rows = network.inner_variables(), {}, 0
    changing = [v for v, node in enumerate(network.nodes) if not node.static]
    beside: dict[int, int] = {}
    for v in changing:
        parents = [p for p in network.parents_of(network.nodes[v].later) if p[0] in changing]
        if v not in inner and len(parents) == 1 and not parents[0][1]:
            beside.setdefault(parents[0][0], v)
    for v in network.order(first=False):
        if v in changing and v not in beside.values():
            cells[v], rows = (0, rows), rows + 1
    return cells | {leaf: (1, cells[parent][1]) for parent, leaf in beside.items()}


def _draw_node(axes: Axes, node: Node, centre: Any, width: float, shaded: bool) -> Patch:
    style: Any = {"facecolor": _SHADE if shaded else "white", "edgecolor": INK, "zorder": 3}
    shape: Patch = Ellipse(centre, width + 0.1, _HEIGHT + 0.06, **style)
    if node.values:
        shape = _box(centre, width, _HEIGHT, style)
    axes.add_patch(shape)
    if isinstance(node, Deterministic):
        axes.add_patch(_box(centre, width - 0.08, _HEIGHT - 0.08, style))
    axes.text(
        centre[0], centre[1], plain(node.name, 20), ha="center", va="center", color=INK, zorder=4
    )
    return shape


def _box(centre: Any, width: float, height: float, style: Any) -> Patch:
    corner = centre[0] - width / 2, centre[1] - height / 2
    return FancyBboxPatch(corner, width, height, "round,pad=0,rounding_size=0.06", **style)


def _draw_arc(axes: Axes, ends: Any, centres: Any, shapes: Any, width: float, colour: str) -> None:
    """Straight unless another variable is in the way; then bowed by as little as clears them."""
    start, stop = (centres[end] for end in ends)
    patches = [shapes[end] for end in ends]
    if colour == _ACROSS:  # from edge to edge, so that it stays within the gap
        reach = np.array([width / 2, 0])
        start, stop, patches = start + reach, stop - reach, [None, None]
    others = np.array([centre for key, centre in centres.items() if key not in ends]).reshape(-1, 2)
    along, (dx, dy) = np.linspace(0, 1, 60)[:, None], stop - start

    def collisions(bow: float) -> int:
        curve = start + along * (stop - start) + 2 * along * (1 - along) * bow * np.array([dy, -dx])
        gaps = np.abs(curve[:, None] - others)
        return int((gaps < (width / 2 + 0.07, _HEIGHT / 2 + 0.07)).all(axis=2).any(axis=0).sum())

    inward = 1 if stop[0] > 0 else -1  # mirrored, as the slices are
    bows = [0.0] + [sign * inward * k / 10 for k in range(1, 13) for sign in (1, -1)]
    bow = 0.0 if colour == _ACROSS or not collisions(0.0) else min(bows, key=collisions)
    axes.add_patch(
        FancyArrowPatch(
            start, stop, patchA=patches[0], patchB=patches[1], connectionstyle=f"arc3,rad={bow}",
            arrowstyle="-|>", mutation_scale=12, shrinkA=1, shrinkB=1, color=colour, linewidth=1,
            zorder=2,
        )
    )  # fmt: skip
