"""Install conda-forge's OpenJDK into a folder. It needs neither root nor conda."""

import asyncio
import sys
from tempfile import TemporaryDirectory

import rattler


async def install(folder: str) -> None:
    packages = await rattler.solve(["conda-forge"], ["openjdk=17"], virtual_packages=rattler.VirtualPackage.detect())
    with TemporaryDirectory() as cache:
        await rattler.install(packages, folder, cache_dir=cache, show_progress=False)


asyncio.run(install(sys.argv[1]))
