"""The pages of the manual, and the commands that they show."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "reports" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_COMMAND = re.compile(r"(?m)^    (?:\$ )?((?:devcompat|pytest|python (?:train|devcompat))\b.*?)(?: +#.*)?$")
COMMANDS = sorted({line for page in PAGES for line in _COMMAND.findall(page.read_text().replace("\\\n", ""))})
