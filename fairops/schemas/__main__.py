"""Write the schemas beside this file."""

from pathlib import Path

from fairops.schemas import generate_schemas

for name, text in generate_schemas().items():
    (Path(__file__).parent / name).write_text(text, encoding="utf-8")
