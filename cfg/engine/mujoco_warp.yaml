name: mujoco_warp
