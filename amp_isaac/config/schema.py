"""Every setting, with its type, its default, its meaning and its valid values.

A `Config` is the frozen result of merging layers of settings (see `layers`). Nothing in it is left
to be worked out: an `auto` has been replaced by its value for this machine.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Dict, List, Optional

from amp_isaac.config.values import (
    NOT_NEGATIVE,
    POSITIVE,
    SHARE,
    Rule,
    between,
    one_of,
    setting,
    up_to,
)
from amp_isaac.errors import require

DEFAULT_CONTROL_HZ = 30
MIN_CONTROL_HZ = 5
MAX_CONTROL_HZ = 1000
_LAYER_WIDTH = up_to(16_384)
_BELOW_ONE = Rule(lambda value: 0 <= value < 1, "below 1, and zero or more")


@dataclass(frozen=True)
class PriorConfig:
    """The discriminator and its training: `train.prior.*`."""

    objective: str = setting(
        "least_squares",
        "The discriminator's loss: least_squares, or cross_entropy as in GAIL.",
        one_of("least_squares", "cross_entropy"),
    )
    window: int = setting(2, "Consecutive states that the discriminator sees.", between(2, 1000))
    hidden: List[int] = setting([128, 128], "The discriminator's hidden layers.", _LAYER_WIDTH)
    learning_rate: float = setting(3e-4, "The discriminator's learning rate.", POSITIVE)
    steps: int = setting(3, "Gradient steps in an iteration.", up_to(1000))
    batch_size: int = setting(
        256,
        "Reference windows in a step. As many come from the policy: half fresh, half replayed.",
        between(2, 2**20),
    )
    replay_size: int = setting(
        100_000, "Windows kept, taken evenly from the last 100 iterations.", up_to(10**8)
    )
    gradient_penalty: Optional[List[float]] = setting(
        None,
        "The penalty's weight at the start and the end of the run. null: [1000,10], or "
        "[125,1.25] for cross_entropy.",
        POSITIVE,
        pair="[start,end]",
    )
    root_velocity_weight: float = setting(
        2.0, "The root velocity's weight among normalised features. The others have 1.", POSITIVE
    )


@dataclass(frozen=True)
class WorldModelConfig:
    """The settings that only `learner=world_model` has: `train.world_model.*`."""

    hidden: List[int] = setting([192, 192], "The world model's hidden layers.", _LAYER_WIDTH)
    learning_rate: float = setting(0.012, "The world model's learning rate.", POSITIVE)
    steps: int = setting(4, "The world model's gradient steps in an iteration.", up_to(1000))
    batch_size: int = setting(320, "Sequences of real steps in a gradient step.", up_to(2**20))
    starts: int = setting(64, "Real states from which an iteration imagines.", up_to(2**20))
    imagined_steps: int = setting(20, "Control steps that are imagined from each.", up_to(1000))
    hard_start_share: float = setting(
        0.0, "The share of those states that are picked for their low value.", SHARE
    )
    pushed_share: float = setting(
        0.0, "The share of them that get an imagined push, if there are real pushes.", SHARE
    )
    alive_reward: float = setting(0.0, "What every step earns for not falling.", NOT_NEGATIVE)
    command_weight: float = setting(
        0.0, "With task=velocity, the weight of the error of the mean velocity.", NOT_NEGATIVE
    )


@dataclass(frozen=True)
class TrainConfig:
    """The learner, the training aids and the run's intervals: `train.*`."""

    horizon: int = setting(8, "Steps from each environment in an iteration.", between(2, 10_000))
    minibatches: int = setting(4, "Minibatches in an epoch. It must divide the horizon.", POSITIVE)
    epochs: int = setting(2, "PPO's passes over each rollout.", up_to(1000))
    discount: float = setting(0.97, "The discount factor for one control step.", _BELOW_ONE)
    gae_lambda: float = setting(0.95, "The lambda of generalised advantage estimation.", SHARE)
    clip: float = setting(0.2, "PPO's clipping range.", POSITIVE)
    hidden: List[int] = setting(
        [128, 128], "The hidden layers of the actor, and of the critic.", _LAYER_WIDTH
    )
    actor_learning_rate: float = setting(
        1e-3, "The actor's first learning rate. It then adapts toward target_kl.", POSITIVE
    )
    critic_learning_rate: float = setting(3e-3, "The critic's learning rate.", POSITIVE)
    target_kl: float = setting(0.05, "The KL divergence that one update aims for.", POSITIVE)
    action_noise: List[float] = setting(
        [0.15, 0.08],
        "The exploration noise in radians, at the start and the end of the run.",
        POSITIVE,
        pair="[start,end]",
    )
    averaged_iterations: int = setting(
        20,
        "The policy that is evaluated and saved is a moving average of the actor over about this "
        "many iterations. 1: the actor itself.",
        POSITIVE,
    )
    episode_seconds: float = setting(10.0, "The time limit of a training episode.", up_to(10**12))

    guide_weight: float = setting(
        1.0, "The first weight of behaviour cloning toward the clips. 0: no guide.", NOT_NEGATIVE
    )
    guide_until: float = setting(0.6, "The share of the run over which the guide fades.", up_to(1))
    guide_kept: float = setting(0.0, "The share of guide_weight that stays to the end.", SHARE)
    early_termination_until: Optional[float] = setting(
        None,
        "The share of the run in which a fall ends its episode before the body lands. 0: never. "
        "null: while the guide fades.",
        SHARE,
    )
    follow_weight: Optional[List[float]] = setting(
        None,
        "The share of the style reward that is for keeping up with the clip, at the start and at "
        "follow_until. null: no clip following.",
        SHARE,
        pair="[start,end]",
    )
    follow_until: Optional[float] = setting(
        None, "The share of the run over which follow_weight changes. null: guide_until.", up_to(1)
    )
    strict_follow_weight: Optional[float] = setting(
        0.5,
        "From this follow weight up, straying from the clip ends an episode, and the guide leads "
        "along the clip. null: never.",
        SHARE,
    )
    retry_chance: float = setting(
        0.9, "The chance that an episode which fails within 2 s has its start again.", _BELOW_ONE
    )
    hard_start_share: float = setting(
        0.0, "With task=track, the share of episodes that start just before a failure.", SHARE
    )
    match_weight: float = setting(
        0.0,
        "With task=velocity and learner=world_model, the weight of motion matching.",
        NOT_NEGATIVE,
    )
    ease_until: Optional[float] = setting(
        None,
        "The share of the run over which a task that starts easier reaches its full difficulty. "
        "0: from the start. null: guide_until.",
        SHARE,
    )
    coarse_physics_hz: int = setting(
        60, "The physics rate early in a run, rounded up to a multiple of control_hz.", POSITIVE
    )
    coarse_physics_until: float = setting(
        0.7,
        "The share of the run that trains at coarse_physics_hz. auto: 0.7, or 0 if you give "
        "engine.physics_hz. isaac_gym keeps one rate.",
        _BELOW_ONE,
        automatic=True,
    )

    overlap: bool = setting(True, "Collect the next rollout while learning from this one.")
    cuda_graphs: Optional[bool] = setting(
        None,
        "On a GPU, replay an iteration as CUDA graphs. null: all but the parts that call your own "
        "task or terms.",
    )
    compile_features: bool = setting(
        False, "Use torch.compile, which needs a C++ compiler and takes a while to start."
    )
    mixed_precision: bool = setting(
        True, "Run hidden layers in bfloat16, on devices that have instructions for it."
    )
    eval_every: int = setting(200, "Iterations between evaluations, which pick best.pth.", POSITIVE)
    save_every: int = setting(100, "Iterations between writes of last.pth.", POSITIVE)
    prior: PriorConfig = field(default_factory=PriorConfig)
    world_model: WorldModelConfig = field(default_factory=WorldModelConfig)

    def __post_init__(self) -> None:
        divides = self.horizon % self.minibatches == 0
        rule = f"a divisor of train.horizon ({self.horizon})"
        require(divides, "train.minibatches", self.minibatches, rule)


@dataclass(frozen=True)
class Randomisation:
    """Domain randomisation: `randomisation.*`. Each world draws its own value from each range."""

    friction: Optional[List[float]] = setting(
        None, "Friction against the ground. null: the model's own.", up_to(100), pair="[low,high]"
    )
    added_mass: Optional[List[float]] = setting(
        None, "Kilograms added to the root.", pair="[low,high]"
    )
    gains: Optional[List[float]] = setting(
        None, "A factor on the stiffness and damping of all drives.", up_to(100), pair="[low,high]"
    )
    action_delay: Optional[List[float]] = setting(
        None,
        "Seconds until an action takes effect.",
        Rule(lambda seconds: 0 <= seconds <= 0.2, "0 to 0.2 s"),
        pair="[low,high]",
    )
    push_speed: float = setting(
        0.0, "The most that a push adds to the root's velocity along x and y, in m/s.", NOT_NEGATIVE
    )
    push_seconds: float = setting(15.0, "The time between pushes.", POSITIVE)
    sensor_noise: float = setting(
        0.0, "A factor on the noise of a typical robot's sensors.", NOT_NEGATIVE
    )
    payload: Optional[List[float]] = setting(
        None,
        "Mass added to the heaviest body, as a share of the whole robot's.",
        Rule(lambda share: -0.5 <= share <= 10, "-0.5 to 10"),
        pair="[low,high]",
    )
    link_mass: Optional[List[float]] = setting(
        None, "A factor on each body's mass and inertia.", up_to(100), pair="[low,high]"
    )
    centre_of_mass: float = setting(
        0.0,
        "The most that the heaviest body's centre of mass moves along each axis, as a share of the "
        "root's standing height.",
        SHARE,
    )
    joint_gains: Optional[List[float]] = setting(
        None, "A further factor on the gains, for each joint apart.", up_to(100), pair="[low,high]"
    )
    encoder_offset: float = setting(
        0.0, "The most that a joint's encoder is off by, in radians.", SHARE
    )
    worlds: int = setting(
        1,
        "How many different worlds a run meets at least. With fewer environments, it draws their "
        "physics again at even intervals.",
        up_to(10**6),
    )

    def __post_init__(self) -> None:
        for key, span in vars(self).items():
            is_ordered = not isinstance(span, list) or span[0] <= span[1]
            require(is_ordered, f"randomisation.{key}", span, "[low,high] or null")


@dataclass(frozen=True)
class EngineConfig:
    """The simulator: `engine.*`."""

    name: str = setting("mujoco", "mujoco, mujoco_warp or isaac_gym.", automatic=True)
    physics_hz: int = setting(
        120,
        "Physics steps a second, a multiple of control_hz. auto: 120, or 240 for acrobatics, "
        "rounded up to such a multiple.",
        up_to(100_000),
        automatic=True,
    )
    integrator: str = setting(
        "euler",
        "MuJoCo's integrator: euler, or the slower discrete, which is implicit in contacts too.",
        one_of("euler", "discrete"),
    )


@dataclass(frozen=True)
class ObservationConfig:
    """Observation terms to add, each a built-in name or a function's dotted path."""

    actor: List[str] = setting([], "More observation terms for the actor and the critic.")
    critic: List[str] = setting([], "Observation terms for the critic alone.")


@dataclass(frozen=True)
class Config:
    """All the settings of a run.

    `task` holds the task's `name` and the keyword arguments of its class. `rewards` holds the
    weight of each reward term, by name.
    """

    character: str = setting("humanoid", "A bundled character's name, or a character file.")
    motion: str = setting(
        "walk", "A bundled name, deepmimic/<name>, a motion file, a folder or a motion set."
    )
    motion_frames: Optional[List[int]] = setting(
        None, "The frames to use, counted from 0. null: all.", pair="[first,last]"
    )
    motion_loop: Optional[bool] = setting(None, "Whether a clip loops. null: as its file says.")
    motion_mirror: bool = setting(False, "Also train on each clip's mirror image.")
    motion_mapping: Optional[str] = setting(
        None, "A mapping file, for what is not worked out rightly from the motion file."
    )
    motion_animation: Optional[str] = setting(
        None, "The name of the animation to take from a file that holds several."
    )
    empty_styles: List[str] = setting(
        [], "Names of more styles to switch to, which have no clips and no style reward."
    )
    ground_clips: bool = setting(True, "Stand each clip on the ground, and pin its planted feet.")
    ground_bodies: Optional[List[str]] = setting(
        None, "Bodies that may touch the ground. null: the feet, and any that do so in a clip."
    )
    acrobatic: bool = setting(
        False,
        "Take the defaults for acrobatics. auto: if a clip turns over or spins, with no goal.",
        automatic=True,
    )
    damping_factor: float = setting(1.0, "A factor on the damping of every drive.", up_to(1000))
    control_hz: int = setting(
        DEFAULT_CONTROL_HZ,
        "Actions a second. auto: the character's, else 30. The defaults of train.horizon, "
        "train.discount, train.gae_lambda and train.prior.window keep their meaning in seconds.",
        between(MIN_CONTROL_HZ, MAX_CONTROL_HZ),
        automatic=True,
    )
    actor_inputs: str = setting(
        "full",
        "full, or onboard for only what a robot's IMU and joint encoders measure.",
        one_of("full", "onboard"),
    )
    standing_starts: float = setting(
        0.0, "The share of episodes that start at rest in the character's standing pose.", SHARE
    )
    actor_history: int = setting(
        1, "Frames of its inputs that the actor sees, the present one included.", up_to(200)
    )
    observations: ObservationConfig = field(default_factory=ObservationConfig)

    task: Dict[str, Any] = field(default_factory=lambda: {"name": "imitate"})
    task_weight: float = setting(
        0.0, "The task reward's weight. auto: the task's own.", NOT_NEGATIVE, automatic=True
    )
    style_weight: float = setting(
        1.0, "The style reward's weight. auto: the task's own.", NOT_NEGATIVE, automatic=True
    )
    rewards: Dict[str, float] = field(default_factory=dict)

    learner: str = setting("ppo", "The algorithm that trains the actor: ppo or world_model.")
    max_samples: Optional[int] = setting(
        None,
        "The budget in control steps, over all resumes. With no budget of either kind: 300 "
        "iterations, and at least 1.8 million samples.",
        up_to(10**15),
    )
    max_iterations: Optional[int] = setting(
        None, "The budget in iterations. The first budget to be spent ends the run.", up_to(10**9)
    )
    num_envs: int = setting(
        512,
        "Environments in each process. auto: 512 on mujoco and 4,096 on the others at 30 Hz, "
        "and fewer in proportion at a higher control_hz.",
        up_to(262_144),
        automatic=True,
    )
    seed: int = setting(
        42,
        "The seed of all random numbers.",
        Rule(lambda seed: 0 <= seed < 2**63, "zero or more, and below 2^63"),
    )
    sim_device: str = setting(
        "cpu", "The simulator's device: cpu or cuda:N.", automatic=True, per_launch=True
    )
    rl_device: str = setting(
        "cpu", "The learner's device. auto: sim_device.", automatic=True, per_launch=True
    )
    num_threads: int = setting(
        1,
        "CPU threads. auto: OMP_NUM_THREADS, or else every core up to 16.",
        up_to(1024),
        automatic=True,
        per_launch=True,
    )

    headless: bool = setting(False, "Train without a viewer.", per_launch=True)
    test: bool = setting(False, "Play `checkpoint` instead of training.", per_launch=True)
    checkpoint: Optional[str] = setting(
        None, "The checkpoint to resume, or with `test` to play.", per_launch=True
    )
    initial_weights: Optional[str] = setting(
        None, "Start a new run from this checkpoint's actor and critic.", per_launch=True
    )
    experiment: Optional[str] = setting(
        None, "The run's folder under runs/. null: the motion's name.", per_launch=True
    )
    capture_video: bool = setting(False, "Save a video of each evaluation.")
    multi_gpu: bool = setting(
        False,
        "One run on all the GPUs of this machine. Under torchrun, on all its processes.",
        per_launch=True,
    )

    wandb_activate: bool = setting(False, "Log to Weights & Biases.")
    wandb_project: str = setting("amp_isaac", "The wandb project.")
    wandb_entity: Optional[str] = setting(None, "The wandb user or team.")
    wandb_group: Optional[str] = setting(None, "The wandb group.")
    wandb_name: Optional[str] = setting(None, "The run's name on wandb. null: its folder's.")
    wandb_tags: List[str] = setting([], "The run's tags on wandb.")
    wandb_upload_best: bool = setting(
        False, "Upload best.pth, which holds your clips, when the run ends.", per_launch=True
    )

    engine: EngineConfig = field(default_factory=EngineConfig)
    randomisation: Randomisation = field(default_factory=Randomisation)
    train: TrainConfig = field(default_factory=TrainConfig)

    def __post_init__(self) -> None:
        hz, rule = self.engine.physics_hz, f"a multiple of {self.control_hz}, the control rate"
        require(hz % self.control_hz == 0, "engine.physics_hz", hz, rule)
