"""Loads every task file in a folder, with its roles and settings. Data is not fetched."""

import sys
from pathlib import Path

from c3.errors import C3Error
from c3.mas.team import load_team
from c3.tasks.loading import load_task


def main(folder: Path) -> None:
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".yaml", ".yml"))
    errors = [] if paths else [f"{folder} holds no task"]
    for path in paths:
        try:
            load_team(load_task(path))
        except C3Error as error:
            errors.append(str(error))
    if errors:
        sys.exit("\n".join(errors))
    print(f"{len(paths)} tasks load.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
