defaults:
  - _self_
  - task: imitate
  - engine: auto
  - randomisation: none
  - train: default
  - recipe: null

character: humanoid # a bundled name, or a character file
motion: walk # a bundled name, deepmimic/<name>, a clip, a folder of clips or a motion set
motion_frames: null # [first,last], counted from 0. null: all
motion_loop: null # true or false. null: as the file says
motion_mirror: false # also train on each clip's mirror image
motion_mapping: null # a mapping file, for what is not worked out rightly from the clip
empty_styles: [] # names of more styles to switch to, which have no clips and no style reward
ground_clips: true # stand each clip on the ground, and pin its planted feet
ground_bodies: null # bodies that may touch the ground. null: feet, and any that do in a clip
acrobatic: null # take the defaults of acrobatic.yaml. null: if a clip turns over or spins, with no goal
damping_factor: 1.0 # on the damping of every drive
actor_inputs: full # or onboard: only what a robot's IMU and joint encoders measure

# The reward is task_weight * task + style_weight * style.
# null: 0.5 each with a goal, the style alone without one, and the task alone for `track`.
task_weight: null
style_weight: null

# Totals over resumes; the first one reached ends the run. Schedules stretch to fit them.
# With both null: 300 iterations, and at least 2.4 million samples.
max_samples: null
max_iterations: null

num_envs: null # for each process. null: 1,024 on mujoco, and 4,096 on the others
seed: 42
sim_device: auto # auto, cpu or cuda:N
rl_device: auto # auto: the same as sim_device
num_threads: null # CPU threads. null: OMP_NUM_THREADS, or else every core up to 16

engine:
  physics_hz: null # a multiple of the 30 Hz control rate. null: 60, or 120 on isaac_gym

headless: false # train without a viewer
test: false # play `checkpoint` instead of training
checkpoint: null # without `test`, resume this checkpoint's run
initial_weights: null # start a new run from this checkpoint's actor and critic
experiment: null # the run's folder under runs/. null: the motion's name
capture_video: false # save a video of each evaluation
multi_gpu: false # one run on all the processes of torchrun, under which it is always on

wandb_activate: false
wandb_project: amp_isaac
wandb_entity: null
wandb_group: null
wandb_name: null # null: the run's folder
wandb_tags: []
