<!--
  A dog of 12 kg with 12 joints, and the leg lengths and motors of a Unitree A1. It faces +x, and is
  drawn with its legs straight. Its head and tail are fixed. Gains are in quadruped.yaml.
-->
<mujoco model="quadruped">
  <asset>
    <material name="coat" rgba="0.8 0.6 0.36 1"/>
    <material name="left" rgba="0.62 0.43 0.24 1"/>
    <material name="right" rgba="0.86 0.68 0.44 1"/>
    <material name="pale" rgba="0.95 0.92 0.82 1"/>
    <material name="dark" rgba="0.15 0.13 0.12 1"/>
  </asset>

  <default>
    <joint type="hinge" armature="0.01"/>
    <geom type="capsule" friction="1" material="coat"/>
    <default class="left">
      <geom material="left"/>
    </default>
    <default class="right">
      <geom material="right"/>
    </default>
    <default class="look">
      <geom contype="0" conaffinity="0" mass="0"/>
    </default>
  </default>

  <worldbody>
    <body name="trunk" pos="0 0 0.423">
      <freejoint name="root"/>
      <geom fromto="-0.16 0 0.01 0.15 0 0.01" size="0.07" mass="5.6"/>
      <geom type="sphere" pos="0.3 0 0.125" size="0.055" mass="0.3"/>
      <geom class="look" type="ellipsoid" pos="0.11 0 0" size="0.15 0.098 0.092"/>
      <geom class="look" type="ellipsoid" pos="-0.15 0 0.015" size="0.1 0.095 0.072"/>
      <geom class="look" fromto="0.2 0 0.03 0.28 0 0.11" size="0.046"/>
      <geom class="look" fromto="0.32 0 0.11 0.39 0 0.1" size="0.028" material="pale"/>
      <geom class="look" type="sphere" pos="0.413 0 0.11" size="0.014" material="dark"/>
      <geom class="look" fromto="0.338 -0.028 0.148 0.338 0.028 0.148" size="0.009" material="dark"/>
      <geom class="look" type="ellipsoid" pos="0.28 0.035 0.185" euler="-15 -10 0" size="0.012 0.02 0.04" material="left"/>
      <geom class="look" type="ellipsoid" pos="0.28 -0.035 0.185" euler="15 -10 0" size="0.012 0.02 0.04" material="left"/>
      <geom class="look" fromto="-0.23 0 0.05 -0.31 0 0.11" size="0.016"/>
      <geom class="look" fromto="-0.31 0 0.11 -0.34 0 0.19" size="0.014" material="pale"/>
      <body name="left_front_thigh" pos="0.183 0.115 0" childclass="left">
        <joint name="left_front_hip_x" axis="1 0 0" range="-45 45"/>
        <joint name="left_front_hip_y" axis="0 1 0" range="-60 150"/>
        <geom fromto="0 0 0 0 0 -0.17" size="0.022" mass="0.4"/>
        <geom class="look" type="ellipsoid" pos="0 0 -0.04" size="0.052 0.034 0.095" mass="0.9" material="left"/>
        <body name="left_front_shin" pos="0 0 -0.2">
          <joint name="left_front_knee" axis="0 1 0" range="-155 -25"/>
          <geom fromto="0 0 0 0 0 -0.14" size="0.015" mass="0.17"/>
          <geom class="look" fromto="0 0 0 0 0 -0.19" size="0.016" material="left"/>
          <body name="left_front_foot" pos="0 0 -0.2">
            <geom type="sphere" size="0.023" mass="0.05" material="dark"/>
          </body>
        </body>
      </body>
      <body name="right_front_thigh" pos="0.183 -0.115 0" childclass="right">
        <joint name="right_front_hip_x" axis="1 0 0" range="-45 45"/>
        <joint name="right_front_hip_y" axis="0 1 0" range="-60 150"/>
        <geom fromto="0 0 0 0 0 -0.17" size="0.022" mass="0.4"/>
        <geom class="look" type="ellipsoid" pos="0 0 -0.04" size="0.052 0.034 0.095" mass="0.9" material="right"/>
        <body name="right_front_shin" pos="0 0 -0.2">
          <joint name="right_front_knee" axis="0 1 0" range="-155 -25"/>
          <geom fromto="0 0 0 0 0 -0.14" size="0.015" mass="0.17"/>
          <geom class="look" fromto="0 0 0 0 0 -0.19" size="0.016" material="right"/>
          <body name="right_front_foot" pos="0 0 -0.2">
            <geom type="sphere" size="0.023" mass="0.05" material="dark"/>
          </body>
        </body>
      </body>
      <body name="left_hind_thigh" pos="-0.183 0.115 0" childclass="left">
        <joint name="left_hind_hip_x" axis="1 0 0" range="-45 45"/>
        <joint name="left_hind_hip_y" axis="0 1 0" range="-60 150"/>
        <geom fromto="0 0 0 0 0 -0.17" size="0.022" mass="0.4"/>
        <geom class="look" type="ellipsoid" pos="0 0 -0.04" size="0.052 0.034 0.095" mass="0.9" material="left"/>
        <body name="left_hind_shin" pos="0 0 -0.2">
          <joint name="left_hind_knee" axis="0 1 0" range="-155 -25"/>
          <geom fromto="0 0 0 0 0 -0.14" size="0.015" mass="0.17"/>
          <geom class="look" fromto="0 0 0 0 0 -0.19" size="0.016" material="left"/>
          <body name="left_hind_foot" pos="0 0 -0.2">
            <geom type="sphere" size="0.023" mass="0.05" material="dark"/>
          </body>
        </body>
      </body>
      <body name="right_hind_thigh" pos="-0.183 -0.115 0" childclass="right">
        <joint name="right_hind_hip_x" axis="1 0 0" range="-45 45"/>
        <joint name="right_hind_hip_y" axis="0 1 0" range="-60 150"/>
        <geom fromto="0 0 0 0 0 -0.17" size="0.022" mass="0.4"/>
        <geom class="look" type="ellipsoid" pos="0 0 -0.04" size="0.052 0.034 0.095" mass="0.9" material="right"/>
        <body name="right_hind_shin" pos="0 0 -0.2">
          <joint name="right_hind_knee" axis="0 1 0" range="-155 -25"/>
          <geom fromto="0 0 0 0 0 -0.14" size="0.015" mass="0.17"/>
          <geom class="look" fromto="0 0 0 0 0 -0.19" size="0.016" material="right"/>
          <body name="right_hind_foot" pos="0 0 -0.2">
            <geom type="sphere" size="0.023" mass="0.05" material="dark"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
