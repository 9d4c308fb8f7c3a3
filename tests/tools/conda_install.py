"""conda_install.py PREFIX INDEX_CACHE SPEC...: installs packages from conda-forge.

It runs in the virtual environment that holds py-rattler.
"""

import asyncio
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import rattler


async def install(prefix: Path, index_cache: Path, specs: list[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=index_cache),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    # Inside the prefix, so that half a download is discarded with half an install.
    with TemporaryDirectory(dir=prefix) as downloads:
        await rattler.install(records, prefix, cache_dir=Path(downloads))


if __name__ == "__main__":
    prefix, index_cache, *specs = sys.argv[1:]
    try:
        asyncio.run(install(Path(prefix), Path(index_cache), specs))
    except Exception as error:  # py-rattler's errors share no narrower class
        sys.exit(f"cannot install {' '.join(specs)} from conda-forge: {error}")
