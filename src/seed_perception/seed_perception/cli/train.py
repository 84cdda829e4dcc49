"""`seed-perception train`, `export` and `label`."""

import argparse
import math
import shutil
from pathlib import Path
from typing import Any

from fruit_core.catalogue import read_catalogue
from fruit_core.commands import Commands, add_command, number, print_report
from fruit_core.errors import InputError
from fruit_core.files import claim_file, claim_folder, write_json
from fruit_core.photo_sets import read_fruitless, read_photo_set
from seed_perception.cli.options import add_classes_option, needs_training_packages
from seed_perception.labelling import SURE, label_photos
from seed_perception.model_folder import CROPS, DETECTOR, SHIPPED, SHIPPED_PAPER, ModelInfo
from seed_perception.presets import CROP_PRESETS, PRESETS
from seed_perception.runtime import Runtime

_STEPS, _FINE_TUNING_STEPS, _ENDLESS = 20_000, 600, 10**9
_NAMED = {"shipped": SHIPPED, "shipped-paper": SHIPPED_PAPER}


def add_commands(commands: Commands) -> None:
    summary = "Train a model and export it. With --photos alone, fine-tune the shipped one. Run again to resume."
    parser = add_command(commands, "train", _train, summary)
    parser.add_argument("out", type=Path, metavar="OUT", help="the new model folder")
    for option, meaning in (
        ("--synthetic", "scenes from straw6d-sim generate"),
        ("--photos", "photos with YOLO or COCO boxes"),
        ("--backgrounds", "photos with no fruit to find"),
    ):
        parser.add_argument(option, type=Path, nargs="+", action="extend", default=[], metavar="PATH", help=meaning)
    add_classes_option(parser)
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--preset", choices=PRESETS, help="train this detector from the start (default: fast)")
    start.add_argument("--init", type=_model, metavar="DIR", help="train on from this model folder, or from `shipped`")
    parser.add_argument("--crop-preset", choices=CROP_PRESETS, help="also train this crop network from the start")
    parser.add_argument("--only", choices=("detector", "crops"), help="leave the other network as it is")
    parser.add_argument("--teacher", type=_model, metavar="DIR", help="a model that labels stem axes in --photos")
    parser.add_argument("--minutes", type=number(float, 0.01), help="for each network, in place of --steps")
    parser.add_argument("--steps", type=number(int, 1), help=f"default: {_STEPS}, or {_FINE_TUNING_STEPS} to fine-tune")
    parser.add_argument("--batch-size", type=number(int, 2, 4096), default=16, help="default: %(default)s")
    parser.add_argument("--crop-batch-size", type=number(int, 2, 16384), default=64, help="default: %(default)s")
    parser.add_argument("--rate", type=number(float, 1e-4, 10), default=1.0, help="times the usual learning rate")
    parser.add_argument("--seed", type=number(int, 0), default=0)
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")

    parser = add_command(
        commands, "export", _export, "Write a model's ONNX files from its weights, checked against PyTorch."
    )
    parser.add_argument("model", type=_model, metavar="DIR", help="a model folder, or `shipped-paper`")
    parser.add_argument("--to", type=Path, metavar="DIR", help="make a new model folder here")

    parser = add_command(commands, "label", _label, "Write model labels for photos, to check and then train on.")
    parser.add_argument("photos", type=Path, metavar="PHOTOS", help="a folder of photos")
    parser.add_argument("out", type=Path, metavar="OUT", help="the new COCO file")
    parser.add_argument("--keep-labels", action="store_true", help="PHOTOS has some boxes: keep them and add the rest")
    add_classes_option(parser)
    parser.add_argument("--model", type=Path, default=SHIPPED, metavar="DIR", help="default: the shipped one")
    parser.add_argument("--sure", type=number(float, 0, 1), default=SURE, help="weaker boxes are marked doubtful")
    parser.add_argument("--smallest", type=number(float, 0), default=0, metavar="PIXELS", help="drop smaller boxes")


def _label(args: argparse.Namespace) -> dict[str, Any]:
    claim_file(args.out, args.overwrite)
    names = [category.name for category in read_catalogue(args.model)]
    photos = read_photo_set(args.photos, args.classes, names) if args.keep_labels else read_fruitless(args.photos)
    coco = label_photos(Runtime(args.model / DETECTOR.onnx), names, photos, args.out, args.sure, args.smallest)
    write_json(args.out, coco, indent=None)
    doubtful = sum(entry["iscrowd"] for entry in coco["annotations"])
    report = {"images": len(coco["images"]), "fruit": len(coco["annotations"]) - doubtful, "doubtful": doubtful}
    print_report(report)
    return report


def _train(args: argparse.Namespace) -> dict[str, Any]:
    with needs_training_packages():
        from seed_perception.training import team
        from seed_perception.training.plan import Plan
        from seed_perception.training.trainer import train

    from_shipped = args.only == "crops" or not (args.synthetic or args.preset)
    init = args.init or (SHIPPED if from_shipped else None)
    usual_steps = _STEPS if args.synthetic else _FINE_TUNING_STEPS
    plan = Plan(
        steps=args.steps or (_ENDLESS if args.minutes else usual_steps),
        preset=args.preset or (None if init else "fast"),
        init=init,
        synthetic=tuple(args.synthetic),
        photos=tuple(args.photos),
        classes=tuple(args.classes),
        backgrounds=tuple(args.backgrounds),
        batch_size=args.batch_size,
        seed=args.seed,
        crop_preset=args.crop_preset,
        only=args.only,
        minutes=args.minutes or math.inf,
        crop_batch_size=args.crop_batch_size,
        rate=args.rate,
        teacher=args.teacher,
    )
    report = train(plan, args.out, args.device)
    if team.LEADS:
        print(f"Trained and exported. Use it with --model {args.out}")
    else:
        args.json = None
    return {"model": str(args.out), "processes": team.SIZE, **report}


def _export(args: argparse.Namespace) -> dict[str, Any]:
    with needs_training_packages():
        from seed_perception.training.export import export_crops, export_detector
        from seed_perception.training.weights import load_crop_network, load_detector

    info, folder = ModelInfo.read(args.model), args.to or args.model
    if args.to:
        claim_folder(args.to, args.overwrite)
        shutil.copytree(args.model, args.to, ignore=shutil.ignore_patterns("*.onnx"), dirs_exist_ok=True)
        if args.model == SHIPPED_PAPER:
            shutil.copyfile(SHIPPED / DETECTOR.weights, args.to / DETECTOR.weights)
    elif args.model in _NAMED.values():
        raise InputError("--to: name a folder for the shipped model's export")
    jobs: list[Any] = [(DETECTOR.onnx, load_detector, export_detector)]
    jobs += [(CROPS.onnx, load_crop_network, export_crops)] * bool(info.crop_preset)
    for name, _, _ in jobs:
        claim_file(folder / name, args.overwrite)
    difference = max(export(load(folder), folder / name) for name, load, export in jobs)
    print(f"The ONNX files are within {difference:.1e} of PyTorch. Use them with --model {folder}")
    return {"model": str(folder), "difference_from_pytorch": difference}


def _model(text: str) -> Path:
    return _NAMED.get(text, Path(text))
