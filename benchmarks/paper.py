"""One run of the paper's study, through the whole pipeline, and its small result file.

python benchmarks/paper.py SIZE TASK.VARIANT.SEED [--set KEY=VALUE]...
"""

from pathlib import Path

import yaml
from runs import finished_run, save, study_parser

HERE = Path(__file__).parent
STUDY = yaml.safe_load((HERE / "params.yaml").read_bytes())


def main() -> None:
    parser = study_parser(__doc__, "paper")
    parser.add_argument("size", choices=["full", "two_cores"])
    parser.add_argument("run", metavar="TASK.VARIANT.SEED")
    options = parser.parse_args()
    task, variant, seed = options.run.split(".")
    size = STUDY[options.size]
    changes = [*size["set"], *size["tasks"][task], *STUDY["variants"][variant], f"seed={seed}"]
    finished_run(options, f"{options.size}/{options.run}", task.partition("-")[0], changes)
    options.json = options.json or HERE / "results" / options.size / f"{options.run}.json"
    save(options, {})


if __name__ == "__main__":
    main()
