"""The desk's tools on a throwaway shop: what `toolrail eval suite.yaml --tools` is given."""

import atexit
import shutil
import tempfile
from pathlib import Path

from desk import desk_tools
from shop import Shop

from toolrail import Engine, load, run_plan

folder = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, folder)

contracts = load(Path(__file__).with_name("carrier.yaml"))
engine = Engine([*desk_tools(Shop(folder / "shop.db"), set()), *contracts, run_plan])
