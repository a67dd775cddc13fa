<!--
  A Tyrannosaurus of 59 kg with 30 joints, 3 m long and 1 m high at the hips. It faces +x, and is
  drawn as it stands. Gains are in trex.yaml.
-->
<mujoco model="trex">
  <asset>
    <material name="coat" rgba="0.36 0.5 0.28 1"/>
    <material name="left" rgba="0.27 0.39 0.22 1"/>
    <material name="right" rgba="0.45 0.58 0.32 1"/>
    <material name="pale" rgba="0.95 0.92 0.82 1"/>
    <material name="dark" rgba="0.15 0.13 0.12 1"/>
  </asset>

  <default>
    <joint type="hinge" armature="0.02"/>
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
    <body name="pelvis" pos="0 0 0.965">
      <freejoint name="root"/>
      <geom fromto="-0.08 0 0.02 0.1 0 0.02" size="0.15" mass="13"/>
      <geom class="look" type="ellipsoid" pos="0.03 0 0" size="0.4 0.175 0.21"/>
      <body name="chest" pos="0.18 0 0.02">
        <joint name="spine_y" axis="0 1 0" range="-25 25"/>
        <joint name="spine_z" axis="0 0 1" range="-30 30"/>
        <geom fromto="0.14 0 0 0.3 0 0.03" size="0.105" mass="10"/>
        <geom class="look" type="ellipsoid" pos="0.15 0 -0.02" euler="0 -8 0" size="0.37 0.165 0.21"/>
        <body name="neck" pos="0.42 0 0.06">
          <joint name="neck_y" axis="0 1 0" range="-35 35"/>
          <joint name="neck_z" axis="0 0 1" range="-40 40"/>
          <geom fromto="0 0 0 0.14 0 0.15" size="0.07" mass="2"/>
          <geom class="look" fromto="0 0 0 0.15 0 0.16" size="0.115"/>
          <body name="head" pos="0.17 0 0.19">
            <joint name="head_y" axis="0 1 0" range="-35 35"/>
            <geom fromto="0.06 0 0.03 0.33 0 0.01" size="0.07" mass="2.4"/>
            <geom class="look" type="ellipsoid" pos="0.09 0 0.03" size="0.17 0.115 0.115"/>
            <geom class="look" type="ellipsoid" pos="0.25 0 0.02" size="0.18 0.085 0.085"/>
            <geom class="look" fromto="0.15 -0.085 0.075 0.15 0.085 0.075" size="0.019" material="dark"/>
            <geom class="look" type="ellipsoid" pos="0.2 0.055 -0.055" size="0.011 0.009 0.03" material="pale"/>
            <geom class="look" type="ellipsoid" pos="0.2 -0.055 -0.055" size="0.011 0.009 0.03" material="pale"/>
            <geom class="look" type="ellipsoid" pos="0.25 0.053 -0.055" size="0.011 0.009 0.03" material="pale"/>
            <geom class="look" type="ellipsoid" pos="0.25 -0.053 -0.055" size="0.011 0.009 0.03" material="pale"/>
            <geom class="look" type="ellipsoid" pos="0.3 0.05 -0.055" size="0.011 0.009 0.03" material="pale"/>
            <geom class="look" type="ellipsoid" pos="0.3 -0.05 -0.055" size="0.011 0.009 0.03" material="pale"/>
            <geom class="look" type="ellipsoid" pos="0.35 0.048 -0.055" size="0.011 0.009 0.03" material="pale"/>
            <geom class="look" type="ellipsoid" pos="0.35 -0.048 -0.055" size="0.011 0.009 0.03" material="pale"/>
            <body name="jaw" pos="0.04 0 -0.07">
              <joint name="jaw" axis="0 1 0" range="-5 45" armature="0.01"/>
              <geom fromto="0.1 0 -0.03 0.29 0 -0.035" size="0.025" mass="0.5"/>
              <geom class="look" type="ellipsoid" pos="0.15 0 -0.03" size="0.21 0.075 0.042" material="right"/>
            </body>
          </body>
        </body>
        <body name="left_arm" pos="0.36 0.13 -0.1" childclass="left">
          <joint name="left_shoulder" axis="0 1 0" range="-60 60" armature="0.01"/>
          <geom fromto="0 0 0 0 0.04 -0.11" size="0.028" mass="0.3"/>
          <body name="left_forearm" pos="0 0.04 -0.11">
            <joint name="left_elbow" axis="0 1 0" range="-50 60" armature="0.01"/>
            <geom fromto="0 0 0 0.1 0 -0.02" size="0.02" mass="0.2"/>
            <geom class="look" fromto="0.11 0.01 -0.02 0.14 0.015 -0.06" size="0.008" material="pale"/>
            <geom class="look" fromto="0.11 -0.01 -0.02 0.14 -0.015 -0.06" size="0.008" material="pale"/>
          </body>
        </body>
        <body name="right_arm" pos="0.36 -0.13 -0.1" childclass="right">
          <joint name="right_shoulder" axis="0 1 0" range="-60 60" armature="0.01"/>
          <geom fromto="0 0 0 0 -0.04 -0.11" size="0.028" mass="0.3"/>
          <body name="right_forearm" pos="0 -0.04 -0.11">
            <joint name="right_elbow" axis="0 1 0" range="-50 60" armature="0.01"/>
            <geom fromto="0 0 0 0.1 0 -0.02" size="0.02" mass="0.2"/>
            <geom class="look" fromto="0.11 0.01 -0.02 0.14 0.015 -0.06" size="0.008" material="pale"/>
            <geom class="look" fromto="0.11 -0.01 -0.02 0.14 -0.015 -0.06" size="0.008" material="pale"/>
          </body>
        </body>
      </body>
      <body name="tail_base" pos="-0.25 0 0.04">
        <joint name="tail_base_y" axis="0 1 0" range="-30 30"/>
        <joint name="tail_base_z" axis="0 0 1" range="-35 35"/>
        <geom fromto="-0.1 0 0 -0.4 0 0" size="0.095" mass="7"/>
        <geom class="look" type="ellipsoid" pos="-0.12 0 -0.005" size="0.42 0.125 0.15"/>
        <body name="tail_middle" pos="-0.45 0 0">
          <joint name="tail_middle_y" axis="0 1 0" range="-30 30"/>
          <joint name="tail_middle_z" axis="0 0 1" range="-40 40"/>
          <geom fromto="-0.05 0 0 -0.42 0 0" size="0.055" mass="3"/>
          <geom class="look" type="ellipsoid" pos="-0.1 0 0" size="0.42 0.078 0.09"/>
          <body name="tail_tip" pos="-0.45 0 0">
            <joint name="tail_tip_y" axis="0 1 0" range="-35 35"/>
            <joint name="tail_tip_z" axis="0 0 1" range="-45 45"/>
            <geom fromto="-0.05 0 0 -0.36 0 0" size="0.025" mass="1"/>
            <geom class="look" type="ellipsoid" pos="-0.1 0 0" size="0.42 0.043 0.052"/>
            <body name="tail_end" pos="-0.45 0 0">
              <geom class="look" fromto="0 0 0 -0.1 0 0" size="0.014" mass="0.05"/>
            </body>
          </body>
        </body>
      </body>
      <body name="left_thigh" pos="0 0.17 -0.05" childclass="left">
        <joint name="left_hip_y" axis="0 1 0" range="-70 70"/>
        <joint name="left_hip_x" axis="1 0 0" range="-35 35"/>
        <joint name="left_hip_z" axis="0 0 1" range="-45 45"/>
        <geom fromto="0 0 0 0.17 0 -0.35" size="0.055" mass="4.5"/>
        <geom class="look" type="ellipsoid" pos="0.055 0 -0.11" euler="0 -26 0" size="0.15 0.09 0.29" material="left"/>
        <body name="left_shin" pos="0.17 0 -0.35">
          <joint name="left_knee" axis="0 1 0" range="-55 80"/>
          <geom fromto="0 0 0 -0.22 0 -0.32" size="0.045" mass="2.5"/>
          <geom class="look" type="ellipsoid" pos="-0.08 0 -0.09" euler="0 35 0" size="0.078 0.062 0.19" material="left"/>
          <body name="left_shank" pos="-0.22 0 -0.32">
            <joint name="left_ankle" axis="0 1 0" range="-70 50"/>
            <geom fromto="0 0 0 0.056 0 -0.16" size="0.038" mass="1"/>
            <body name="left_foot" pos="0.07 0 -0.2">
              <joint name="left_toes_y" axis="0 1 0" range="-70 70"/>
              <joint name="left_toes_x" axis="1 0 0" range="-35 35"/>
              <geom type="box" pos="0.04 0 -0.025" size="0.12 0.06 0.02" mass="0.8"/>
              <geom class="look" fromto="0 0 0 0.21 0 -0.02" size="0.026" material="left"/>
              <geom class="look" fromto="0 0.02 0 0.18 0.075 -0.02" size="0.024" material="left"/>
              <geom class="look" fromto="0 -0.02 0 0.18 -0.075 -0.02" size="0.024" material="left"/>
            </body>
          </body>
        </body>
      </body>
      <body name="right_thigh" pos="0 -0.17 -0.05" childclass="right">
        <joint name="right_hip_y" axis="0 1 0" range="-70 70"/>
        <joint name="right_hip_x" axis="1 0 0" range="-35 35"/>
        <joint name="right_hip_z" axis="0 0 1" range="-45 45"/>
        <geom fromto="0 0 0 0.17 0 -0.35" size="0.055" mass="4.5"/>
        <geom class="look" type="ellipsoid" pos="0.055 0 -0.11" euler="0 -26 0" size="0.15 0.09 0.29" material="right"/>
        <body name="right_shin" pos="0.17 0 -0.35">
          <joint name="right_knee" axis="0 1 0" range="-55 80"/>
          <geom fromto="0 0 0 -0.22 0 -0.32" size="0.045" mass="2.5"/>
          <geom class="look" type="ellipsoid" pos="-0.08 0 -0.09" euler="0 35 0" size="0.078 0.062 0.19" material="right"/>
          <body name="right_shank" pos="-0.22 0 -0.32">
            <joint name="right_ankle" axis="0 1 0" range="-70 50"/>
            <geom fromto="0 0 0 0.056 0 -0.16" size="0.038" mass="1"/>
            <body name="right_foot" pos="0.07 0 -0.2">
              <joint name="right_toes_y" axis="0 1 0" range="-70 70"/>
              <joint name="right_toes_x" axis="1 0 0" range="-35 35"/>
              <geom type="box" pos="0.04 0 -0.025" size="0.12 0.06 0.02" mass="0.8"/>
              <geom class="look" fromto="0 0 0 0.21 0 -0.02" size="0.026" material="right"/>
              <geom class="look" fromto="0 0.02 0 0.18 0.075 -0.02" size="0.024" material="right"/>
              <geom class="look" fromto="0 -0.02 0 0.18 -0.075 -0.02" size="0.024" material="right"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
