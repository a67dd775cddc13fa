"""Says in plain words whether a policy has learned its motion and, if not, what is missing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from amp_isaac.character.model import Character
from amp_isaac.config.values import round_up
from amp_isaac.evaluation.coverage import ClipCoverage, coverage_by_clip
from amp_isaac.evaluation.episodes import Episodes
from amp_isaac.evaluation.metrics import Metrics
from amp_isaac.motion.clip import Clip

ACCURATE_HZ = 960  # From this physics rate up, a result hardly depends on the time step.
_LEAST_SURVIVAL = 0.9
_LEAST_COVERAGE = 0.8
_LEAST_COVERAGE_WITH_GOAL = 0.2  # A goal may call for only some of what the clips show.
_LEAST_SUCCESS = 0.5
_MOST_SPEED_ERROR = 0.5  # of the mean commanded speed
_STANDING_SLACK = 0.1  # m/s more, for commands to stand
_PERFORMED = 0.5  # of the episodes that should perform a stretch
_DROPPED = 0.2  # of a clip
_LISTED = 3
_AGAINST_FALLS = (
    "Resume with a larger max_samples, and look for faults in a clip with `amp-isaac motion check`."
)


@dataclass(frozen=True)
class Verdict:
    """Whether a policy has learned its motion, and whole sentences that say so."""

    learned: bool
    text: str


def judge(
    metrics: Metrics, episodes: Episodes, character: Character, clips: Sequence[Clip]
) -> Verdict:
    """Judge a policy by the episodes of an evaluation, and by their metrics."""
    by_clip = coverage_by_clip(episodes, character, clips)
    has_goal = metrics["task_return"] is not None and not episodes.is_tracked
    survival, coverage = metrics["survival"] or 0.0, metrics["clip_coverage"] or 0.0
    faults: list[tuple[str, str]] = []  # what is missing, and what to try
    if survival < _LEAST_SURVIVAL:
        faults.append((_falls(episodes, has_goal), _AGAINST_FALLS))
    # Falls lower the coverage too, and have been named already.
    upright = float(episodes.upright_share.mean())
    least = _LEAST_COVERAGE_WITH_GOAL if has_goal else _LEAST_COVERAGE
    if coverage < least * (upright if faults else 1):
        faults.append(_missing_motion(by_clip, has_goal, upright))
    faults += _missed_goal(metrics, episodes)
    if faults:
        missing, remedies = zip(*faults)
        return Verdict(False, " ".join(["Not learned.", *missing, *dict.fromkeys(remedies)]))

    text = f"Learned. It stays up in {survival:.0%} of episodes, and performs {coverage:.0%} of "
    text += "the clips." if len(by_clip) > 1 else "the clip."
    dropped = _dropped(by_clip, upright)
    if dropped:
        text += f" It leaves out {dropped}."
    if episodes.physics_hz < ACCURATE_HZ:
        accurate = round_up(ACCURATE_HZ, episodes.control_hz)
        text += (
            f" That is with physics at {episodes.physics_hz} Hz, on which a policy can come to "
            f"depend. Before you take it elsewhere, evaluate it with engine.physics_hz={accurate}."
        )
    return Verdict(True, text)


def _falls(episodes: Episodes, has_goal: bool) -> str:
    fell = ~episodes.survived
    seconds = float(episodes.alive.sum(0)[fell].median()) / episodes.control_hz
    verb = "falls or fails" if has_goal else "falls"
    return f"It {verb} in {fell.float().mean():.0%} of episodes, typically after {seconds:.1f} s."


def _missing_motion(
    by_clip: Sequence[ClipCoverage], has_goal: bool, upright: float
) -> tuple[str, str]:
    if has_goal:
        return (
            "It moves like almost none of the clips.",
            "Raise style_weight, or add clips that show what the task asks for.",
        )
    dropped = _dropped(by_clip, upright)
    if dropped and any(clip.share >= _DROPPED * upright for clip in by_clip):
        return (
            f"It has dropped {dropped}.",
            "Raise the weight of those clips, or give each a style.",
        )
    remedy = (
        "Try a longer run, a shorter part of the clip (motion_frames), or a reward for keeping up "
        "with the clip (acrobatic=True)."
    )
    if not by_clip:
        return (
            "Its episodes are too short to compare with a clip.",
            "Give the task longer episodes.",
        )
    worst = min(by_clip, key=lambda clip: clip.share)
    spans = _performed_spans(worst, upright)
    if not spans:
        return f"It performs none of {worst.name}.", remedy
    listed = _listed([f"{first:.1f} to {last:.1f}" for first, last in spans])
    return f"Of {worst.name}, it performs only seconds {listed}.", remedy


def _missed_goal(metrics: Metrics, episodes: Episodes) -> list[tuple[str, str]]:
    success, error, remedy = metrics["success"], metrics["speed_error_mps"], "Raise task_weight."
    if success is not None and success < _LEAST_SUCCESS:
        return [(f"It reaches its goal in {success:.0%} of episodes.", remedy)]
    if error is not None and episodes.command is not None:
        asked = float(episodes.command.norm(dim=-1)[episodes.alive].mean())
        if error > _MOST_SPEED_ERROR * asked + _STANDING_SLACK:
            return [(f"Asked for {asked:.1f} m/s on average, it is {error:.1f} m/s off.", remedy)]
    return []


def _dropped(by_clip: Sequence[ClipCoverage], upright: float) -> str:
    return _listed([clip.name for clip in by_clip if clip.share < _DROPPED * upright])


def _performed_spans(clip: ClipCoverage, upright: float) -> list[tuple[float, float]]:
    """Return the first and the last second of each run of performed stretches."""
    spans: list[tuple[float, float]] = []
    for start in clip.starts[clip.performed >= _PERFORMED * upright].tolist():
        overlaps = spans and start <= spans[-1][1]
        spans.append((spans.pop()[0] if overlaps else start, start + clip.length))
    return spans


def _listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - _LISTED} more" if len(items) > _LISTED else ""
    return ", ".join(items[:_LISTED]) + more
