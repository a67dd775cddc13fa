"""How often the feet come down, and for how long."""

from __future__ import annotations

from amp_isaac.character.model import Character
from amp_isaac.evaluation.episodes import Episodes

_SHORTEST_SWING = 0.06  # seconds. A foot that is back sooner has only bounced.


def footfalls(episodes: Episodes, character: Character) -> dict[str, float | None]:
    """Return the landings of all feet in a second, and the share of time that a foot is down."""
    down, alive = episodes.ground_force[..., character.roles.get("foot", [])] > 0, episodes.alive
    swing = max(1, round(_SHORTEST_SWING * episodes.control_hz))
    if not down.shape[-1] or not alive[swing:].any():
        return {"footfalls_per_s": None, "duty_factor": None}
    lands = down[swing:] & ~down[:-1].unfold(0, swing, 1).any(-1)
    return {
        "footfalls_per_s": float(lands[alive[swing:]].sum(-1).float().mean()) * episodes.control_hz,
        "duty_factor": float(down[alive].float().mean()),
    }
