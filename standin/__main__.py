"""`python -m standin` builds the stand-in if needed and prints the path of its GGUF file."""

import sys

from copilot_server.errors import UserError
from standin.build import build

try:
    print(build().gguf)
except UserError as error:
    sys.exit(f"error: {error}")
