<!--
  A humanoid of 1.62 m and 48.9 kg, with the bone lengths of DeepMimic's (Peng et al. 2018).
  It faces +x with its arms down. Gains and torque limits are in humanoid.yaml.

  The order of stacked hinges keeps gimbal lock away from ordinary poses: with x, y, z a hip
  comes close to it in a run.

  The armature is large enough for an explicit PD loop at 1 kHz to run those gains. Contacts are
  stiffer than MuJoCo's default, with which a foot sinks by 4 cm when a back-flip lands.
-->
<mujoco model="humanoid">
  <default>
    <joint type="hinge" armature="0.03"/>
    <geom type="capsule" friction="1" solref="0.01 1" priority="1" rgba="0.85 0.83 0.78 1"/>
    <default class="left">
      <geom rgba="0.25 0.52 0.8 1"/>
    </default>
    <default class="right">
      <geom rgba="0.93 0.55 0.22 1"/>
    </default>
  </default>

  <worldbody>
    <body name="pelvis" pos="0 0 0.882">
      <freejoint name="root"/>
      <geom fromto="0 -0.035 0.04 0 0.035 0.04" size="0.082" mass="6.5"/>
      <geom type="sphere" pos="0 0 0.18" size="0.072" mass="3.5"/>
      <body name="torso" pos="0 0 0.236">
        <joint name="waist_y" axis="0 1 0" range="-30 80" armature="0.06"/>
        <joint name="waist_x" axis="1 0 0" range="-45 45" armature="0.06"/>
        <joint name="waist_z" axis="0 0 1" range="-40 40" armature="0.06"/>
        <geom type="sphere" pos="0 0 0.12" size="0.108" mass="10"/>
        <geom fromto="-0.02 -0.14 0.228 -0.02 0.14 0.228" size="0.045" mass="2"/>
        <body name="head" pos="0 0 0.224">
          <joint name="neck_y" axis="0 1 0" range="-50 55" armature="0.01"/>
          <joint name="neck_x" axis="1 0 0" range="-50 50" armature="0.01"/>
          <joint name="neck_z" axis="0 0 1" range="-80 80" armature="0.01"/>
          <geom type="sphere" pos="0 0 0.178" size="0.1" mass="3.9"/>
          <geom name="neck" fromto="0 0 0.04 0 0 0.09" size="0.035" mass="0" contype="0" conaffinity="0"/>
          <geom name="visor" fromto="0.07 -0.032 0.195 0.07 0.032 0.195" size="0.028" mass="0" contype="0" conaffinity="0" rgba="0.15 0.17 0.2 1"/>
        </body>
        <body name="right_upper_arm" pos="-0.024 -0.183 0.244">
          <joint name="right_shoulder_x" axis="1 0 0" range="-160 20"/>
          <joint name="right_shoulder_z" axis="0 0 1" range="-88 88"/>
          <joint name="right_shoulder_y" axis="0 1 0" range="-160 160"/>
          <geom class="right" fromto="0 0 -0.03 0 0 -0.235" size="0.04" mass="1.5"/>
          <body name="right_lower_arm" pos="0 0 -0.275">
            <joint name="right_elbow" axis="0 1 0" range="-150 0" armature="0.01"/>
            <geom class="right" fromto="0 0 -0.03 0 0 -0.195" size="0.034" mass="1"/>
            <body name="right_hand" pos="0 0 -0.259">
              <geom type="sphere" size="0.04" mass="0.5"/>
            </body>
          </body>
        </body>
        <body name="left_upper_arm" pos="-0.024 0.183 0.244">
          <joint name="left_shoulder_x" axis="1 0 0" range="-20 160"/>
          <joint name="left_shoulder_z" axis="0 0 1" range="-88 88"/>
          <joint name="left_shoulder_y" axis="0 1 0" range="-160 160"/>
          <geom class="left" fromto="0 0 -0.03 0 0 -0.235" size="0.04" mass="1.5"/>
          <body name="left_lower_arm" pos="0 0 -0.275">
            <joint name="left_elbow" axis="0 1 0" range="-150 0" armature="0.01"/>
            <geom class="left" fromto="0 0 -0.03 0 0 -0.195" size="0.034" mass="1"/>
            <body name="left_hand" pos="0 0 -0.259">
              <geom type="sphere" size="0.04" mass="0.5"/>
            </body>
          </body>
        </body>
      </body>
      <body name="right_thigh" pos="0 -0.085 0">
        <joint name="right_hip_y" axis="0 1 0" range="-150 45"/>
        <joint name="right_hip_x" axis="1 0 0" range="-65 30"/>
        <joint name="right_hip_z" axis="0 0 1" range="-65 80"/>
        <geom class="right" fromto="0 0 -0.07 0 0 -0.365" size="0.052" mass="4.5"/>
        <body name="right_shin" pos="0 0 -0.422">
          <joint name="right_knee" axis="0 1 0" range="-5 160"/>
          <geom class="right" fromto="0 0 -0.04 0 0 -0.345" size="0.043" mass="3"/>
          <body name="right_foot" pos="0 0 -0.41">
            <joint name="right_ankle_y" axis="0 1 0" range="-60 60"/>
            <joint name="right_ankle_x" axis="1 0 0" range="-50 50"/>
            <joint name="right_ankle_z" axis="0 0 1" range="-55 55"/>
            <geom type="box" pos="0.045 0 -0.0225" size="0.0885 0.045 0.0275" mass="1"/>
          </body>
        </body>
      </body>
      <body name="left_thigh" pos="0 0.085 0">
        <joint name="left_hip_y" axis="0 1 0" range="-150 45"/>
        <joint name="left_hip_x" axis="1 0 0" range="-30 65"/>
        <joint name="left_hip_z" axis="0 0 1" range="-80 65"/>
        <geom class="left" fromto="0 0 -0.07 0 0 -0.365" size="0.052" mass="4.5"/>
        <body name="left_shin" pos="0 0 -0.422">
          <joint name="left_knee" axis="0 1 0" range="-5 160"/>
          <geom class="left" fromto="0 0 -0.04 0 0 -0.345" size="0.043" mass="3"/>
          <body name="left_foot" pos="0 0 -0.41">
            <joint name="left_ankle_y" axis="0 1 0" range="-60 60"/>
            <joint name="left_ankle_x" axis="1 0 0" range="-50 50"/>
            <joint name="left_ankle_z" axis="0 0 1" range="-55 55"/>
            <geom type="box" pos="0.045 0 -0.0225" size="0.0885 0.045 0.0275" mass="1"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
