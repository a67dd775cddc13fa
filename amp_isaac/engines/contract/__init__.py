"""The engine contract: checks of physical laws that every engine must pass.

The tests and `amp-isaac doctor --engine` both run them. They are grouped by the name of the rig
that they need, since Isaac Gym allows a process only one simulation.
"""

from __future__ import annotations

from collections.abc import Callable

from amp_isaac.engines.contract import character, flywheels, world
from amp_isaac.engines.contract.rig import Rig

# Checks with NaN come last, as it may crash PhysX.
CHECKS: dict[str, list[Callable[[Rig], None]]] = {
    "lopsided": [
        character.body_poses_equal_the_shared_kinematics,
        character.each_joint_goes_to_its_own_target,
        character.root_velocities_are_those_of_its_origin_in_the_world_frame,
        character.joints_stop_at_their_limits,
        character.a_saturated_drive_accelerates_its_load_at_the_limit,
    ],
    "humanoid": [
        character.body_poses_equal_the_shared_kinematics,
        character.each_joint_goes_to_its_own_target,
        character.joint_speeds_and_torques_keep_their_order,
        character.a_free_character_falls_at_g,
        character.the_ground_carries_the_weight_on_the_feet,
        character.a_fallen_character_has_room_for_its_contacts,
        character.limbs_collide_with_each_other,
        character.torque_limits_hold_under_wild_targets,
        character.state_stays_at_fixed_addresses,
        character.set_state_heals_nan_and_leaves_other_worlds_bit_for_bit,
    ],
    "varied": [
        world.each_world_has_its_own_mass,
        world.each_world_has_its_own_gains,
        world.each_world_has_its_own_friction,
    ],
    "flywheels": [
        flywheels.the_ground_carries_the_payload_and_each_links_mass,
        flywheels.each_link_has_its_own_inertia,
        flywheels.each_joint_has_its_own_gains,
        flywheels.a_spinning_body_turns_about_its_shifted_centre_of_mass,
        flywheels.a_shifted_centre_of_mass_leaves_the_shapes_in_place,
        flywheels.a_motors_torque_falls_with_its_speed,
        flywheels.a_motor_stops_gaining_speed_at_its_limit,
    ],
    "sled": [
        world.each_shape_slides_with_its_own_friction,
    ],
    "course": [
        world.blocks_carry_the_character_and_gaps_do_not,
        world.props_are_set_and_read_in_the_world_frame,
        world.a_ball_rolls_on_a_block_and_slows,
        world.the_character_and_a_ball_collide,
    ],
    "ball": [
        world.props_are_set_and_read_in_the_world_frame,
        world.set_state_heals_a_prop_and_leaves_other_worlds_alone,
    ],
}
