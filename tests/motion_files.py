"""Writers of other tools' motion files, from a clip of our humanoid."""

import json
import pickle
from collections import OrderedDict

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from amp_isaac import rotations
from amp_isaac.character.kinematics import body_poses
from amp_isaac.mocap.formats import bvh, native


def write_deepmimic(path, character, clip, **extra):
    def y_up(v):
        return torch.stack([v[..., 0], v[..., 2], -v[..., 1]], -1)

    columns = [torch.full((len(clip.root_pos), 1), 1 / clip.fps), y_up(clip.root_pos)]
    limbs = ["thigh", "shin", "foot", "upper_arm", "lower_arm"]
    local = local_quats(character, clip)
    for name in [
        "pelvis",
        "torso",
        "head",
        *(f"{s}_{b}" for s in ("right", "left") for b in limbs),
    ]:
        body = character.body_names.index(name)
        joints, quat = character.joints_of(body), local[:, body]
        is_hinge = len(joints) == 1
        columns.append(
            -clip.joint_pos[:, joints]
            if is_hinge
            else torch.cat([quat[:, :1], y_up(quat[:, 1:])], -1)
        )
    frames = torch.cat(columns, -1)
    frames[-1, 0] = 0
    path.write_text(json.dumps({"Loop": "none", "Frames": frames.tolist(), **extra}, indent=1))


def write_poselib(path, character, clip, is_local=True, bones=None):
    def wrapped(array):
        return {"arr": np.asarray(array), "context": {"dtype": "float32"}}

    world = body_poses(character, clip.root_pos, clip.root_quat, clip.joint_pos)[1]
    tree = OrderedDict(
        node_names=character.body_names,
        parent_indices=wrapped(character.body_parent),
        local_translation=wrapped((character.body_offset if bones is None else bones).numpy()),
    )
    quats = local_quats(character, clip) if is_local else world
    motion = OrderedDict(
        rotation=wrapped(quats[..., [1, 2, 3, 0]].numpy()),
        root_translation=wrapped(clip.root_pos.numpy()),
        skeleton_tree=tree,
        is_local=is_local,
        fps=np.float64(clip.fps),
    )
    np.save(path, motion)


def local_quats(character, clip):
    world = body_poses(character, clip.root_pos, clip.root_quat, clip.joint_pos)[1]
    local = rotations.multiply(rotations.inverse(world[:, character.body_parent]), world)
    local[:, 0] = world[:, 0]
    return local


def poses(character, clip):
    return body_poses(character, clip.root_pos, clip.root_quat, clip.joint_pos)


def turn_of(quats):
    return Rotation.from_quat(quats[..., [1, 2, 3, 0]].numpy())


def exponential_maps(character, clip, t_pose=False):
    """The 28 values of IsaacGymEnvs' humanoid, whose bodies are in our order, and their names."""
    local, columns, names = local_quats(character, clip), [], []
    for body, name in enumerate(character.body_names):
        joints = character.joints_of(body)
        turn, side = turn_of(local[:, body]), 1 if name.startswith("left") else -1
        if t_pose and name.endswith("upper_arm"):
            turn = turn * Rotation.from_euler("x", -90 * side, degrees=True)
        if len(joints) == 3:
            columns.append(turn.as_rotvec())
        elif joints:
            sign = side if t_pose and name.endswith("lower_arm") else 1
            columns.append(sign * clip.joint_pos[:, joints].numpy())
        names += sorted(character.joint_names[j].replace("waist", "abdomen") for j in joints)
    return np.hstack(columns), names


def write_isaac_lab(path, character, clip):
    """With only some of the bodies, and the root not first."""
    (dofs, names), (pos, quat), listed = (
        exponential_maps(character, clip),
        poses(character, clip),
        [5, 0, 11],
    )
    np.savez(
        path,
        fps=round(clip.fps),
        dof_names=names,
        body_names=[character.body_names[body] for body in listed],
        dof_positions=dofs,
        body_positions=pos[:, listed].numpy(),
        body_rotations=quat[:, listed].numpy(),
    )


def write_mimickit(path, character, clip):
    dofs, _ = exponential_maps(character, clip, t_pose=True)
    frames = np.hstack([clip.root_pos.numpy(), turn_of(clip.root_quat).as_rotvec(), dofs])
    path.write_bytes(pickle.dumps({"loop_mode": 0, "fps": clip.fps, "frames": frames.tolist()}))


def write_gmr(path, character, clip):
    root_rot = clip.root_quat[:, [1, 2, 3, 0]].numpy()
    motion = {
        "root_pos": clip.root_pos.numpy(),
        "root_rot": root_rot,
        "dof_pos": clip.joint_pos.numpy(),
    }
    path.write_bytes(pickle.dumps({"fps": clip.fps, "link_body_list": None, **motion}, protocol=5))


def csv_rows(clip, order=(1, 2, 3, 0)):
    return (
        torch.cat([clip.root_pos, clip.root_quat[:, list(order)], clip.joint_pos], -1)
        .double()
        .numpy()
    )


def write_csv(path, character, clip):
    np.savetxt(path, csv_rows(clip), "%.7f", ",")


WRITERS = {
    "deepmimic": (".txt", write_deepmimic),
    "poselib": (".npy", write_poselib),
    "native": (".npz", lambda path, character, clip: native.write(path, clip, character)),
    "bvh": (".bvh", lambda path, character, clip: bvh.write(path, clip, character)),
    "isaac_lab": (".npz", write_isaac_lab),
    "mimickit": (".pkl", write_mimickit),
    "gmr": (".pkl", write_gmr),
    "robot_csv": (".csv", write_csv),
}


def write(kind, folder, character, clip):
    suffix, writer = WRITERS[kind]
    writer(folder / f"take{suffix}", character, clip)
    return folder / f"take{suffix}"


# Our bodies, as the joints of three other naming schemes. `*` is the side.
SCHEMES = {
    "mixamo": "r7:Hips r7:Spine r7:Head r7:*Arm r7:*ForeArm r7:*Hand r7:*UpLeg r7:*Leg r7:*Foot",
    "unreal": "pelvis spine_01 head upperarm_* lowerarm_* hand_* thigh_* calf_* foot_*",
    "acclaim": "root thorax head *humerus *radius *wrist *femur *tibia *foot",
    "nameless": "j0 j1 j2 j3* j4* j5* j6* j7* j8*",
}
_PARTS = "pelvis torso head upper_arm lower_arm hand thigh shin foot"


def write_actor(path, character, clip, scheme="mixamo", unit=0.01, up="y", order="ZXY", seed=None):
    """A taller actor as BVH, whose rest pose is a T-pose or, with a seed, a tangle."""
    names = dict(zip(_PARTS.split(), SCHEMES[scheme].split()))
    sides = ("Left", "Right") if scheme == "mixamo" else ("l", "r")
    axes = Rotation.from_matrix(np.eye(3)[[1, 2, 0]] if up == "y" else np.eye(3))
    scale, count = 1.1 / unit, len(character.body_names)
    # How each bone is turned in the rest pose.
    rest = [Rotation.identity()] * count
    for body, name in enumerate(character.body_names):
        if "arm" in name or "hand" in name:
            rest[body] = Rotation.from_euler("x", 90 if "left" in name else -90, degrees=True)
    if seed is not None:
        rest = list(Rotation.random(count, random_state=seed))
    world = [
        axes * turn_of(q) * r.inv() * axes.inv()
        for q, r in zip(poses(character, clip)[1].unbind(1), rest)
    ]
    lines, columns = ["HIERARCHY"], [scale * axes.apply(clip.root_pos.numpy())]

    def offset(body, vector):
        return "OFFSET {} {} {}".format(*scale * (axes * rest[body]).apply(vector))

    def add(body):
        own, parent = character.body_names[body], character.body_parent[body]
        name = names[own.replace("left_", "").replace("right_", "")].replace(
            "*", sides["right" in own]
        )
        turns = " ".join(f"{axis}rotation" for axis in order)
        lines.extend([f"{'JOINT' if body else 'ROOT'} {name}", "{"])
        lines.append(
            offset(parent, character.body_offset[body].numpy()) if body else "OFFSET 0 0 0"
        )
        lines.append(
            f"CHANNELS 3 {turns}" if body else f"CHANNELS 6 Xposition Yposition Zposition {turns}"
        )
        local = world[parent].inv() * world[body] if body else world[0]
        columns.append(local.as_euler(order, degrees=True))
        for child in range(count):
            if character.body_parent[child] == body:
                add(child)
        if own.endswith("foot"):
            lines.extend(["End Site", "{", offset(body, [0.13, 0, -0.05]), "}"])
        lines.append("}")

    add(0)
    lines += ["MOTION", f"Frames: {len(clip.root_pos)}", f"Frame Time: {1 / clip.fps:.7f}"]
    np.savetxt(path, np.hstack(columns), "%.5f", header="\n".join(lines), comments="")
    return path
