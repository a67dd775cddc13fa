"""Puts the top-level data folders inside the package. The rest is in pyproject.toml."""

from setuptools import find_namespace_packages, find_packages, setup

DATA = ["cfg", "assets", "motions"]

data_packages = [
    f"amp_isaac.{name}"
    for name in find_namespace_packages(include=[*DATA, *(f"{folder}.*" for folder in DATA)])
]
setup(
    packages=find_packages(include=["amp_isaac", "amp_isaac.*"]) + data_packages,
    package_dir={"amp_isaac": "amp_isaac", **{f"amp_isaac.{folder}": folder for folder in DATA}},
    package_data={"amp_isaac": ["py.typed"], **{name: ["*.*"] for name in data_packages}},
)
