"""Writers of other tools' motion files, from a clip of our humanoid."""

import base64
import json
import pickle
import struct
from collections import OrderedDict

import joblib
import numpy as np
import pytest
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
    rows = csv_rows(clip)
    np.savetxt(path, np.c_[np.arange(len(rows)) / clip.fps, rows], "%.7f", ",")


def write_beyond_mimic(
    path, character, clip, columns=slice(None), bodies=slice(None), order="wxyz"
):
    pos, quat = (part.numpy()[:, bodies] for part in poses(character, clip))
    np.savez(
        path,
        fps=[clip.fps],
        joint_pos=clip.joint_pos.numpy()[:, columns],
        body_pos_w=pos,
        body_quat_w=quat[..., ["wxyz".index(part) for part in order]],
    )


def write_holosoma(path, character, clip):
    """With MuJoCo's world as body 0, and the joints in reverse."""
    pos, quat = (np.insert(part.numpy(), 0, 0, 1) for part in poses(character, clip))
    quat[:, 0, 0] = 1
    np.savez(
        path,
        fps=[clip.fps],
        joint_pos=torch.cat([clip.root_pos, clip.root_quat, clip.joint_pos.flip(1)], 1).numpy(),
        body_pos_w=pos,
        body_quat_w=quat,
        joint_names=character.joint_names[::-1],
        body_names=["world", *character.body_names],
    )


def asap_clip(character, clip, joints=slice(None)):
    turns = (clip.joint_pos[..., None] * character.joint_axis)[:, joints]
    return {
        "root_trans_offset": clip.root_pos.numpy(),
        "pose_aa": np.concatenate([turn_of(clip.root_quat).as_rotvec()[:, None], turns.numpy()], 1),
        "dof": np.asfortranarray(clip.joint_pos[:, joints].numpy()),
        "root_rot": clip.root_quat[:, [1, 2, 3, 0]].numpy(),
        "fps": round(clip.fps),
    }


def write_asap(path, character, clip, **options):
    joblib.dump({"0-Take": asap_clip(character, clip)}, path, **options)


def write_tienkung(path, character, clip, loop_mode="Clamp"):
    euler = np.unwrap(turn_of(clip.root_quat).as_euler("XYZ"), axis=0)
    frames = np.c_[clip.root_pos.numpy(), euler, clip.joint_pos.numpy()]
    with np.errstate(invalid="ignore"):
        rates = np.nan_to_num(np.gradient(frames, axis=0) * clip.fps, posinf=0, neginf=0)
    about = {"LoopMode": loop_mode, "FrameDuration": round(1 / clip.fps, 3), "MotionWeight": 0.5}
    path.write_text(json.dumps({**about, "Frames": np.c_[frames, rates].tolist()}))


Y_UP = [1, 2, 0]  # left, up and forward
# SMPL's joint for each of our bodies that turns.
_SMPL_JOINTS = {"torso": 3, "head": 15, "thigh": 1, "shin": 4, "foot": 7}
_SMPL_JOINTS.update(upper_arm=16, lower_arm=18)


def write_smpl(path, character, clip, width=156, up="z", **changes):
    """Its zero pose holds the arms out, and has y up. A change to None leaves that key out."""
    local, vectors = local_quats(character, clip), np.zeros((len(clip.root_pos), width // 3, 3))
    for body, name in enumerate(character.body_names):
        part, is_right = name.replace("left_", "").replace("right_", ""), "right" in name
        turn, lowered = (
            turn_of(local[:, body]),
            Rotation.from_rotvec([(is_right - 0.5) * np.pi, 0, 0]),
        )
        if "arm" in part:
            turn = turn * lowered if part == "upper_arm" else lowered.inv() * turn * lowered
        if part in _SMPL_JOINTS:
            vectors[:, _SMPL_JOINTS[part] + is_right] = turn.as_rotvec()[:, Y_UP]
    to_y_up = Rotation.from_matrix(np.eye(3)[Y_UP])
    world = to_y_up if up == "y" else Rotation.identity()
    vectors[:, 0] = (world * turn_of(clip.root_quat) * to_y_up.inv()).as_rotvec()
    data = {
        "poses": vectors.reshape(len(vectors), -1),
        "trans": clip.root_pos.numpy()[:, Y_UP if up == "y" else slice(None)],
        "mocap_framerate": clip.fps,
        "gender": "neutral",
        **changes,
    }
    np.savez(path, **{key: value for key, value in data.items() if value is not None})


def rig(character, clip, seed=0):
    """Our bodies as bones with y up and axes of their own, as a modelling program gives them.

    Returns each bone's offset, its rotation at rest, and its rotations in the clip.
    """
    axes = Rotation.from_matrix(np.eye(3)[Y_UP])
    rest = list(Rotation.random(len(character.body_names), random_state=seed))
    quats = poses(character, clip)[1].unbind(1)
    world = [axes * turn_of(q) * axes.inv() * r for q, r in zip(quats, rest)]
    bones = [(np.array([0, 0.9, 0]), rest[0], world[0])]
    for body, parent in enumerate(character.body_parent[1:], 1):
        offset = rest[parent].inv().apply(character.body_offset[body].numpy()[Y_UP])
        bones.append((offset, rest[parent].inv() * rest[body], world[parent].inv() * world[body]))
    return bones


def gltf_scene(character, clips, seed=0):
    """The JSON and the buffer for clips by name. Bones are in centimetres, in a scaled armature."""
    scene = {"asset": {"version": "2.0"}, "accessors": [], "bufferViews": [], "animations": []}
    buffer = bytearray()
    for name, clip in clips.items():
        bones, times = rig(character, clip, seed), np.arange(len(clip.root_pos)) / clip.fps
        tracks = [(0, "translation", 100 * clip.root_pos.numpy()[:, Y_UP])]
        tracks += [(body, "rotation", turns.as_quat()) for body, (*_, turns) in enumerate(bones)]
        keys = add_accessor(scene, buffer, times[:, None])
        samplers = [{"input": keys, "output": add_accessor(scene, buffer, v)} for *_, v in tracks]
        channels = [
            {"sampler": index, "target": {"node": body, "path": part}}
            for index, (body, part, _) in enumerate(tracks)
        ]
        scene["animations"].append({"name": name, "samplers": samplers, "channels": channels})
    scene["nodes"] = [
        {
            "name": name,
            "translation": (100 * offset).tolist(),
            "rotation": rest.as_quat().tolist(),
            "children": [j for j, parent in enumerate(character.body_parent) if parent == body],
        }
        for body, (name, (offset, rest, _)) in enumerate(zip(character.body_names, bones))
    ]
    scene["skins"] = [{"joints": list(range(len(bones)))}]
    scene["nodes"] += [{"name": "Armature", "scale": [0.01] * 3, "children": [0]}, {"name": "Lamp"}]
    return scene, buffer


def add_accessor(scene, buffer, values, dtype="<f4"):
    data = np.asarray(values, dtype).tobytes()
    scene["bufferViews"].append({"buffer": 0, "byteOffset": len(buffer), "byteLength": len(data)})
    buffer += data + bytes(-len(data) % 4)
    scene["accessors"].append(
        {
            "bufferView": len(scene["bufferViews"]) - 1,
            "componentType": {"<f4": 5126, "<i2": 5122}[dtype],
            "normalized": dtype != "<f4",
            "count": len(values),
            "type": {1: "SCALAR", 3: "VEC3", 4: "VEC4"}[len(values[0])],
        }
    )
    return len(scene["accessors"]) - 1


def save_gltf(path, scene, buffer, uri=None):
    """Save as GLB or, by the suffix, as text with the buffer inside or at `uri`."""
    scene = {**scene, "buffers": [{"byteLength": len(buffer)}]}
    if path.suffix == ".gltf":
        inside = "data:application/gltf-buffer;base64," + base64.b64encode(buffer).decode()
        scene["buffers"][0]["uri"] = uri or inside
        path.write_text(json.dumps(scene))
        return path
    text = json.dumps(scene).encode()
    chunks = ((text + b" " * (-len(text) % 4), b"JSON"), (bytes(buffer), b"BIN\0"))
    body = b"".join(struct.pack("<I", len(data)) + kind + data for data, kind in chunks)
    path.write_bytes(b"glTF" + struct.pack("<II", 2, 12 + len(body)) + body)
    return path


def write_gltf(path, character, clip):
    save_gltf(path, *gltf_scene(character, {"Take": clip}))


_FBX_TICKS = 46186158000  # in a second
_FBX_LINEAR = 4


def write_fbx(path, character, clip, others=(), up_axis=1):
    """ASCII FBX in centimetres, with rest rotations as pre-rotations and an empty first stack.

    `others` holds more clips with their names. The header states `up_axis`, and the data has y up.
    """
    pytest.importorskip("ufbx")  # which Python 3.8 lacks
    objects, links = [], []

    def add(kind, name, *lines, subtype=""):
        head = f'{kind.split("/")[0]}: {len(objects) + 1}, "{kind.split("/")[-1]}::{name}"'
        objects.append("\n".join([f'{head}, "{subtype}" {{', *lines, "}"]))
        return len(objects)

    def properties(**values):
        rows = (f'P: "{k.replace("_", " ")}", "", "", "",{row(v)}' for k, v in values.items())
        return "\n".join(["Properties70: {", *rows, "}"])

    def row(values):
        return ",".join(map(str, np.ravel(values).tolist()))

    def array(name, values):
        return f"{name}: *{len(values)} {{\na: {row(values)}\n}}"

    models = []
    for name, parent, (offset, rest, _) in zip(
        character.body_names, character.body_parent, rig(character, clip)
    ):
        euler = rest.as_euler("xyz", degrees=True)
        pose = properties(RotationActive=1, PreRotation=euler, Lcl_Translation=100 * offset)
        models.append(add("Model", name, pose, subtype="LimbNode"))
        bone = add("NodeAttribute", name, 'TypeFlags: "Skeleton"', subtype="LimbNode")
        links += [f'"OO",{models[-1]},{models[parent] if parent >= 0 else 0}']
        links += [f'"OO",{bone},{models[-1]}']
    add("AnimationStack/AnimStack", "Take 001")
    for name, motion in [("Armature|Take", clip), *others]:
        ticks = (np.arange(len(motion.root_pos)) * _FBX_TICKS / motion.fps).round().astype(int)
        stack = add("AnimationStack/AnimStack", name, properties(LocalStart=0, LocalStop=ticks[-1]))
        layer = add("AnimationLayer/AnimLayer", "Base")
        links.append(f'"OO",{layer},{stack}')
        tracks = [(models[0], "Translation", 100 * motion.root_pos.numpy()[:, Y_UP])]
        for model, (_, rest, turns) in zip(models, rig(character, motion)):
            euler = np.unwrap((rest.inv() * turns).as_euler("xyz"), axis=0)
            tracks.append((model, "Rotation", np.degrees(euler)))
        for model, part, values in tracks:
            node = add("AnimationCurveNode/AnimCurveNode", part[0])
            links += [f'"OO",{node},{layer}', f'"OP",{node},{model}, "Lcl {part}"']
            for axis, column in zip("XYZ", values.T):
                keys = [array("KeyTime", ticks), array("KeyValueFloat", column)]
                keys += [array("KeyAttrFlags", [_FBX_LINEAR]), array("KeyAttrDataFloat", [0] * 4)]
                keys += [array("KeyAttrRefCount", [len(ticks)])]
                curve = add("AnimationCurve/AnimCurve", "", *keys)
                links.append(f'"OP",{curve},{node}, "d|{axis}"')
    settings = properties(UpAxis=up_axis, FrontAxis=3 - up_axis, CoordAxis=0, UnitScaleFactor=1)
    sections = {
        "FBXHeaderExtension": ["FBXVersion: 7400"],
        "GlobalSettings": [settings],
        "Objects": objects,
        "Connections": [f"C: {link}" for link in links],
    }
    text = "\n".join("\n".join([f"{key}: {{", *lines, "}"]) for key, lines in sections.items())
    path.write_text(f"; FBX 7.4.0 project file\n{text}\n")


WRITERS = {
    "deepmimic": (".txt", write_deepmimic),
    "poselib": (".npy", write_poselib),
    "native": (".npz", lambda path, character, clip: native.write(path, clip, character)),
    "bvh": (".bvh", lambda path, character, clip: bvh.write(path, clip, character)),
    "isaac_lab": (".npz", write_isaac_lab),
    "mimickit": (".pkl", write_mimickit),
    "gmr": (".pkl", write_gmr),
    "robot_csv": (".csv", write_csv),
    "beyond_mimic": (".npz", write_beyond_mimic),
    "holosoma": (".npz", write_holosoma),
    "asap": (".pkl", write_asap),
    "tienkung": (".txt", write_tienkung),
    "smpl": (".npz", write_smpl),
    "gltf": (".glb", write_gltf),
    "fbx": (".fbx", write_fbx),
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
