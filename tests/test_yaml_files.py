"""Character files, sets, mapping files and recipes: no entry is ignored or misread."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from amp_isaac import files
from amp_isaac.character.model import Character, load_character
from amp_isaac.config.reading import read_recipe
from amp_isaac.errors import UserError
from amp_isaac.mocap.formats.mapping import load_mapping
from amp_isaac.mocap.load import find_entries
from amp_isaac.mocap.options import ClipOptions
from amp_isaac.run.checkpoint import find_checkpoint, load_checkpoint
from amp_isaac.yaml_file import read_yaml

GAINS = "{stiffness: 9, damping: 1, torque_limit: 5}"


def written(text, name="mine.yaml"):
    Path(name).write_text(text)
    return name


def edited_humanoid(old, new):
    shutil.copy(files.CHARACTERS / "humanoid.xml", ".")
    text = (files.CHARACTERS / "humanoid.yaml").read_text()
    assert old in text
    return written(text.replace(old, new, 1))


def refused(line, message):
    return pytest.raises(UserError, match=rf"^mine\.yaml: line {line}: .*{re.escape(message)}")


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ("[0010, 008, -5, 1_000_000, 1e-3, .5, 2.]", [10, 8, -5, 10**6, 0.001, 0.5, 2.0]),
        (
            "[01_01, 1:30, 2027-01-04, '7', ~, Yes]",
            ["01_01", "1:30", "2027-01-04", "7", None, True],
        ),
        ("{on: 1, 007: 2}", {"on": 1, "007": 2}),
        ("[&a {x: 1, y: 2}, {<<: *a, y: 3}]", [{"x": 1, "y": 2}, {"x": 1, "y": 3}]),
    ],
)
def test_values_are_what_they_look_like(text, data):
    assert read_yaml(Path(written(text)), UserError).data() == data


def test_a_file_that_is_too_large_is_refused_even_through_aliases():
    lines = ["a0: &a0 [1]", *(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]" for i in range(12))]
    for text, message in [("\n".join(lines), "aliases"), ("#" * (3 << 20), "limit of 2 MB")]:
        with pytest.raises(UserError, match=message):
            read_yaml(Path(written(text)), UserError)


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        (
            "drives:\n",
            f'drives:\n  "*_knee_joint": {GAINS}\n',
            12,
            "'*_knee_joint' matches no joint",
        ),
        ("drives:\n", f'drives:\n  "*_knee": {GAINS}\n', 18, "twice. The first is on line 12"),
        ("\n\n# Joints", f"\n  left_knee: {GAINS}\n#", 19, "hidden by '*_knee' on line 17"),
        ('  "*_knee"', "# ", 11, "no pattern matches joint 'right_knee'"),
        ('"*_knee"', "*_knee", 17, "in quotes"),
        ("damping: 10,", "damping: 0,5,", 13, "`damping` is 0,5. Write a number with a decimal"),
        ("damping: 10,", "", 13, "needs a damping"),
        ("damping: 10,", "damping: -1,", 13, "must be a positive number"),
        ("  hand:", "  hands:", 6, "unknown role 'hands'. Did you mean hand?"),
        ("  hand:", "\thand:", 6, "spaces, not tabs"),
        ("[head]", "[skull]", 8, "no body 'skull'"),
        ("mirror:", "standing: {left_knee: 30}\nmirror:", 21, "must be in radians"),
        ("mirror:", "standing:\n  left_knee: -0.5\nmirror:", 22, "within the joint's range"),
        ("mirror:", "standing:\n  knee: 0.5\nmirror:", 22, "no joint 'knee'"),
        ("mirror:", "miror:", 21, "unknown key 'miror'"),
        ("[left_elbow, right_elbow]", "[left_elbow]", 25, "[left joint, right joint]"),
        ("right_elbow]", "right_elbo]", 25, "no joint 'right_elbo'"),
    ],
)
def test_a_character_files_mistake_is_named_by_its_line(old, new, line, message):
    with refused(line, message):
        load_character(edited_humanoid(old, new))


def test_one_name_is_a_list_of_one(humanoid):
    assert load_character(edited_humanoid("[head]", "head")).roles == humanoid.roles


def test_a_standing_angle_may_be_rounded_past_its_limit(humanoid):
    knee = humanoid.joint_names.index("left_knee")
    limit = float(humanoid.joint_range[knee, 1])
    path = edited_humanoid("mirror:", f"standing: {{left_knee: {limit + 5e-4}}}\nmirror:")
    assert load_character(path).standing[knee] == limit


def test_a_checkpoints_character_opens_with_its_mistakes(humanoid):
    source, gains = humanoid.source, humanoid.source.drives["neck_*"]
    source = replace(
        source,
        roles={**source.roles, "hands": ["left_hand"]},
        drives={**source.drives, "left_knee": gains, "nothing": gains},
        standing={"left_knee": 30.0},
    )
    shipped = load_checkpoint(find_checkpoint("humanoid_walk"))
    replace(shipped, character=source).save(Path("old.pth"))
    assert load_checkpoint(Path("old.pth")).character == source
    assert Character(source).stiffness.tolist() == humanoid.stiffness.tolist()


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("motions:\n- file: walk\n  weight: 1\n  file: zombie", 4, "'file' is given twice"),
        ("motions:\n- file: walk\n  File: zombie", 3, "'file' is given twice"),
        ("motions:\n- file: walk\nweight: 1", 3, "unknown key 'weight'"),
        ("motions:\n- file: walk\n  weight: 0,5", 3, "`weight` is 0,5, and must be a number"),
        ("motions:\n- {file: walk, weight: 0,5}", 2, "`weight` is 0,5"),
        ("motions:\n- {file: walk, weight: true}", 2, "must be a number"),
        ("motions:\n- {file: walk, weight: 1}\n- {file: wave}", 3, "every motion a weight"),
        ("motions:\n- file: walk\n- file: '*.bvh'", 3, "no file has this name or matches it"),
        ("motions:\n- file: walk\n  joints:\n  - neck_*\n  - elbo", 5, "no joint matches 'elbo'"),
        ("motions:\n- file: walk\n  loop: maybe", 3, "true or false"),
        ("motions:\n- walk", 2, "a set must read"),
    ],
)
def test_a_sets_mistake_is_named_by_its_line(humanoid, text, line, message):
    with refused(line, message):
        find_entries(written(text), humanoid, ClipOptions())


def test_a_sets_own_options_lie_between_the_commands_and_its_entries(humanoid):
    Path("007").touch()
    text = "mirror: true\nloop: false\nmotions:\n- {file: 007, frames: [0010, 0060], animation: 01}"
    path = written(text + "\n- {file: walk, mirror: false}")
    first, second = find_entries(path, humanoid, ClipOptions(frames=[1, 2], loop=True))
    assert (first.path.name, first.options) == (
        "007",
        ClipOptions([10, 60], False, True, None, "01"),
    )
    assert second.options == ClipOptions([1, 2], False, False)


def test_a_json_set_is_as_strict(humanoid):
    text = '{\n\t"Motions": [\n\t\t{"Weight":2, "File": "walk"}\n\t]\n}'
    assert find_entries(written(text, "set.txt"), humanoid, ClipOptions())[0].weight == 2
    with pytest.raises(UserError, match="line 3: 'File' is given twice"):
        find_entries(written(text.replace("Weight", "File"), "set.txt"), humanoid, ClipOptions())


@pytest.mark.parametrize(
    ("read", "text", "line", "message"),
    [
        (load_mapping, "up: y\nup: z", 2, "'up' is given twice"),
        (load_mapping, "joints:\n  left_foot: a\n  left_paw: b", 3, "unknown part 'left_paw'"),
        (load_mapping, "up: y\nscale: 0,01", 2, "decimal point"),
        (read_recipe, "seed: 1\ntrain:\n  epoch: 2", 3, "Did you mean train.epochs"),
        (read_recipe, "train.epochs: 1\ntrain:\n  epochs: 2", 3, "'train.epochs' is given twice"),
        (read_recipe, "task: heading\ntask.top_speed: 2", 2, "not a setting of task=heading"),
        (read_recipe, "\nnum_envs: 0", 2, "must be positive"),
    ],
)
def test_a_mappings_or_recipes_mistake_is_named_by_its_line(read, text, line, message):
    with refused(line, message):
        read(written(text))


def test_names_that_look_like_numbers_stay_names():
    assert load_mapping(written("joints: {left_foot: 014}")).joints == {"left_foot": "014"}
    recipe = read_recipe(written("experiment: 0010\nseed: 0010"))
    assert (recipe["experiment"], recipe["seed"]) == ("0010", 10)
