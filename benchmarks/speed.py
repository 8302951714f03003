"""Times a trained model beside what one would run instead, from raw text to labels.

python benchmarks/speed.py out/movie_reviews [--device cuda] [--json FILE]
"""

import argparse
import statistics
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, get_args

import numpy as np
import peers
import sides
from apart import Apart, Turn
from runs import circumstances
from sides import Side
from tables.speed import FAST, FULL, NO_NGRAMS, PAPER, SIX_LAYERS, STOP_AT, every_side

from sacin.data.dataset import Dataset
from sacin.files import read_json, write_json
from sacin.hardware import usable_cpus
from sacin.reporting.curves import fixed_depths
from sacin.reporting.statistics import paired_difference
from sacin.reporting.timing import interleaved_seconds, sample_rows
from sacin.routing.candidates import ValidationSet, candidates
from sacin.routing.cascade import Route
from sacin.routing.certificate import CalibrationSet, certify
from sacin.routing.policies import Policy
from sacin.routing.recording import Recording, load_recordings
from sacin.runtime.manifest import Manifest
from sacin.runtime.tokens import Text

_BATCH_TOKENS = {"cpu": (128, 256, 512, 1024, 2048), "cuda": (4096, 8192, 16384, 32768, 65536)}
_TOKENS = {"cpu": 15_000, "cuda": 1_000_000}  # at MiniLM's width; a wider encoder gets fewer
_LONG_TEXT_TOKENS = 80
_SINGLE_ROWS = 200

Setups = dict[str, dict[str, dict[str, int]]]  # by kind of work, then by peer


def timing_options() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--device", choices=_TOKENS, default="cpu")
    parser.add_argument("--threads", type=int, default=usable_cpus())
    parser.add_argument("--tokens", type=int, help="of each repeat's sample")
    parser.add_argument("--repeats", type=int, default=3)
    return parser


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, parents=[timing_options()])
    parser.add_argument("run", type=Path, help="a folder that the pipeline filled")
    parser.add_argument("--json", type=Path, help="also write the result here")
    options = parser.parse_args()
    result = Contest.of(options.run, options).result({})
    print(every_side(result))
    if options.json:
        write_json(options.json, circumstances(options.threads) | result)


@dataclass
class Contest:
    run: Path
    options: argparse.Namespace
    dataset: Dataset
    manifest: Manifest
    recordings: dict[str, Recording]

    @classmethod
    def of(cls, run: Path, options: argparse.Namespace) -> "Contest":
        manifest = Manifest.load(run / "model")
        recordings = load_recordings(run / "logits", manifest.submodels)
        return cls(run, options, Dataset.load(run / "splits"), manifest, recordings)

    @property
    def width(self) -> int:
        return read_json(self.run / "model/backbone/network.json")["encoder"]["hidden_size"]

    @property
    def tokens(self) -> int:
        return self.options.tokens or _TOKENS[self.options.device] * 384 // self.width

    def lengths(self, split: str) -> np.ndarray:
        return self.recordings[split].tokens(self.manifest.reference)

    def texts(self, rows: np.ndarray, split: str = "test") -> list[Text]:
        texts = self.dataset.texts(split)
        return [texts[row] for row in rows]

    def side(self, name: str, **fields: Any) -> Side:
        return Side(name, str(self.run), self.options.threads, self.options.device, **fields)

    def prepare(self) -> np.ndarray:
        """The work that is not timed. Gives the fp32 encoder's classes for the test split."""
        folder, backbone, device = (
            self.run / "peers",
            self.run / "model/backbone",
            self.options.device,
        )
        weights = sha256(b"".join(path.read_bytes() for path in backbone.glob("*.safetensors")))
        made_from = [self.dataset.summary["sha256"], weights.hexdigest(), device]
        if not ((stamp := folder / "made_from.json").exists() and read_json(stamp) == made_from):
            folder.mkdir(exist_ok=True)
            if device == "cpu":
                peers.convert(backbone, self.dataset, folder)
            reference = self.side(sides.TRANSFORMERS)._replace(device="cpu").open()
            np.save(folder / "fp32.npy", reference(self.dataset.texts("test")))
            write_json(stamp, made_from)
        return np.load(folder / "fp32.npy")

    def policies(self) -> dict[str, Policy]:
        """The two rivals of `fast` are certified on the same rows, by the same test."""
        points, selection = self.manifest.points, self.recordings["selection"]
        classes = self.dataset.classes("calibration")
        calibration_set = CalibrationSet(
            self.recordings["calibration"], self.manifest.labels, classes
        )
        certified = partial(
            certify, calibration_set=calibration_set, guarantee=points["fast"].guarantee
        )
        others = [submodel for submodel in selection.submodels if submodel.kind != "ngrams"]
        no_ngrams = ValidationSet(
            Recording(others, selection.arrays), self.dataset.classes("selection")
        )
        return {
            FAST: points["fast"].policy,
            NO_NGRAMS: certified(candidates(no_ngrams, points["fast"].guarantee.measure)).policy,
            STOP_AT: certified(fixed_depths(selection)[::-1]).policy,
            PAPER: points["paper"].policy,
            FULL: points["full"].policy,
        }

    def peers(self, setups: Setups) -> list[Side]:
        """`setups` is filled once for each size of encoder, and for short and for long texts."""
        on_cpu = self.options.device == "cpu"
        names = list(sides.ENCODERS) if on_cpu else [sides.TRANSFORMERS]
        is_long = self.lengths("calibration").mean() > _LONG_TEXT_TOKENS
        kind = f"{self.width} wide, {'long' if is_long else 'short'} texts"
        if kind not in setups:
            setups[kind] = {name: self._best_setup(name) for name in names}
        cheap_end = [self.side(sides.FASTTEXT)] * on_cpu
        return [*(self.side(name, **setups[kind][name]) for name in names), *cheap_end]

    def _best_setup(self, name: str) -> dict[str, int]:
        """On calibration rows: whether threads share a batch or take one each, then its size."""
        rows = sample_rows(self.lengths("calibration"), self.tokens // 3)
        texts, sizes = self.texts(rows, "calibration"), _BATCH_TOKENS[self.options.device]
        layouts = {1, self.options.threads if self.options.device == "cpu" else 1}
        seconds = {}
        for workers in layouts:
            side = self.side(name, workers=workers)
            forward = sides.ENCODERS[name](side)
            # Threads that take a batch each like small ones, and threads that share it large ones.
            tried = sizes if len(layouts) == 1 else sizes[:3] if workers > 1 else sizes[2:]
            sized = {size: side._replace(batch_tokens=size).batched(forward) for size in tried}
            calls = {size: partial(classify, texts) for size, classify in sized.items()}
            for size, times in interleaved_seconds(calls, 2).items():
                seconds[workers, size] = min(times)
        return dict(zip(("workers", "batch_tokens"), min(seconds, key=seconds.get), strict=True))

    def result(self, setups: Setups, smaller: "Contest | None" = None) -> dict[str, Any]:
        """`smaller` is a run of a smaller encoder on the same rows, whose peers are timed too."""
        fp32, policies, truth = self.prepare(), self.policies(), self.dataset.classes("test")
        ours = [self.side(name, policy=policy.model_dump()) for name, policy in policies.items()]
        everyone = ours + self.peers(setups)
        samples = self._samples(self.tokens)
        smaller_fp32, smaller_peers = None, {}
        if smaller:
            smaller_fp32 = smaller.prepare()
            encoders = [side for side in smaller.peers(setups) if side.name in sides.ENCODERS]
            smaller_peers = {f"{side.name}, {SIX_LAYERS}": side for side in encoders}
        bulk = self._turns(
            {side.name: side for side in everyone} | smaller_peers,
            [[self.texts(rows)] for rows in samples],
        )
        singles = np.concatenate(self._samples(self.tokens // 9))[:_SINGLE_ROWS]
        one_by_one = self._turns(
            {side.name: side._replace(workers=1) for side in everyone},
            [[[text] for text in self.texts(rows)] for rows in np.array_split(singles, 3)],
        )

        def seconds(name: str) -> np.ndarray:
            return np.array([turn.seconds[0] for turn in bulk[name]])

        fastest = min((n for n in bulk if n in sides.ENCODERS), key=lambda n: seconds(n).sum())
        timed, results = np.concatenate(samples), {}
        for side in everyone:
            classes = np.concatenate([turn.classes for turn in bulk[side.name]])
            waits = np.concatenate([turn.seconds for turn in one_by_one[side.name]])
            results[side.name] = {
                "texts_per_second": _spread(np.array(list(map(len, samples))) / seconds(side.name)),
                "against_fastest_peer": _spread(seconds(fastest) / seconds(side.name)),
                "single_ms": {f"p{p}": 1e3 * np.percentile(waits, p) for p in (50, 99)},
                "peak_bytes": bulk[side.name][-1].peak_bytes,
                "file_bytes": side.file_bytes(),
                "timed_accuracy": np.mean(classes == truth[timed]),
                "timed_agreement_with_fp32": np.mean(classes == fp32[timed]),
            }
            if side.policy:
                results[side.name] |= self._on_test(policies[side.name], fp32)
            elif side.name in sides.ENCODERS:
                results[side.name] |= {"workers": side.workers, "batch_tokens": side.batch_tokens}
        origin, against_smaller = self.manifest.provenance, None
        if smaller_peers:
            best = min(smaller_peers, key=lambda name: seconds(name).sum())
            is_right = self.recordings["test"].replay(policies[FAST]).classes == truth
            against_smaller = {
                "peer": best,
                "speed": _spread(seconds(best) / seconds(FAST)),
                "accuracy": paired_difference(is_right, smaller_fp32 == truth),
            }
        return {
            "data": origin["data"],
            "backbone": {
                k: origin["chains"]["backbone"][k] for k in ("name", "max_length", "int8")
            },
            "device": self.options.device,
            "floor": read_json(self.run / "profile/profile.json")["floor_accuracy"],
            "fp32_accuracy": np.mean(fp32 == truth),
            "rows": {"timed": len(timed), "single": len(singles)},
            "fastest_peer": fastest,
            "sides": results,
            "fast_against_smaller": against_smaller,
        }

    def _samples(self, tokens: int) -> list[np.ndarray]:
        """Other test rows for each repeat, until they run out."""
        lengths = self.lengths("test")
        size = max(1, round(tokens / lengths.mean()))
        order = np.random.default_rng(0).permutation(len(lengths))
        return list(np.resize(order, (self.options.repeats, size)))

    def _turns(self, everyone: dict[str, Side], rounds: list[list[Any]]) -> dict[str, list[Turn]]:
        """The sides take turns, so that a machine's changing load falls on all alike."""
        rows = sample_rows(self.lengths("calibration"), self.tokens // 15)
        warm_up = self.texts(rows, "calibration")
        with ExitStack() as stack:
            running = {name: stack.enter_context(Apart(side)) for name, side in everyone.items()}
            for process in running.values():
                process.classify(warm_up, warm_up[:1])
            turns = [{n: p.classify(*calls) for n, p in running.items()} for calls in rounds]
        return {name: [turn[name] for turn in turns] for name in running}

    def _on_test(self, policy: Policy, fp32: np.ndarray) -> dict[str, Any]:
        """On the whole split, from the recorded logits."""
        outcome, truth = self.recordings["test"].replay(policy), self.dataset.classes("test")
        return {
            "accuracy": np.mean(outcome.classes == truth),
            "against_fp32": paired_difference(outcome.classes == truth, fp32 == truth),
            "mean_layers": outcome.layers.mean(),
            "shares": {r: outcome.share(r) for r in get_args(Route)},
        }


def _spread(values: np.ndarray) -> dict[str, float]:
    return {"median": statistics.median(values), "low": values.min(), "high": values.max()}


if __name__ == "__main__":
    main()
