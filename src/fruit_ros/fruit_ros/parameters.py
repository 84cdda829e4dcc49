"""A node's parameters, declared once as the fields of a dataclass."""

from collections.abc import Sequence
from dataclasses import field, fields
from difflib import get_close_matches
from typing import Any, TypeVar

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from fruit_core.errors import InputError

Settings = TypeVar("Settings")


def parameter(
    default: Any, description: str, within: tuple[float, float] | None = None, choices: Sequence[str] = ()
) -> Any:
    return field(default=default, metadata={"description": description, "within": within, "choices": choices})


def declare(node: Node, settings: type[Settings]) -> Settings:
    """Declare each field as a read-only parameter, check the values given, and name any that no field has."""
    values = {}
    for spec in fields(settings):  # type: ignore[arg-type]
        kind, within, choices = type(spec.default), spec.metadata["within"], spec.metadata["choices"]
        limits = f"from {within[0]} to {within[1]}" if within else f"one of {', '.join(choices)}" if choices else ""
        # Dynamic typing lets `rate:=5` stand for 5.0.
        descriptor = ParameterDescriptor(
            description=spec.metadata["description"], additional_constraints=limits, read_only=True, dynamic_typing=True
        )
        value = node.declare_parameter(spec.name, spec.default, descriptor).value
        value = float(value) if kind is float and type(value) is int else value
        if (
            type(value) is not kind
            or (within and not within[0] <= value <= within[1])
            or (choices and value not in choices)
        ):
            raise InputError(f"parameter {spec.name} must be {limits or 'a ' + kind.__name__}, not {value!r}")
        values[spec.name] = value
    # rclpy has no public list of the overrides that nothing declared.
    for name in node._parameter_overrides:
        if not node.has_parameter(name):
            guesses = get_close_matches(name, values, 1) or values
            node.get_logger().warning(f"unknown parameter {name} is ignored; did you mean {' or '.join(guesses)}?")
    return settings(**values)
