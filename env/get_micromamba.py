"""Installs micromamba from conda-forge into the folder given, with py-rattler."""

import asyncio
import sys

import rattler


async def install(prefix: str) -> None:
    records = await rattler.solve(
        ["conda-forge"], ["micromamba==2.9.0"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix)


asyncio.run(install(sys.argv[1]))
