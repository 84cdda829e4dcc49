"""`seed-perception train`, `export` and `label`."""

import argparse
from pathlib import Path
from typing import Any

from fruit_core.commands import Commands, add_command, number, print_report
from fruit_core.errors import InputError
from fruit_core.files import claim_file, write_json
from fruit_core.photo_sets import read_fruitless, read_photo_set
from seed_perception.cli.options import add_classes_option, needs_training_packages
from seed_perception.labelling import SURE, label_photos
from seed_perception.model_folder import ONNX, SHIPPED
from seed_perception.presets import PRESETS
from seed_perception.runtime import Runtime

_STEPS, _FINE_TUNING_STEPS = 20_000, 600


def add_commands(commands: Commands) -> None:
    summary = "Train a detector and export it. With --photos alone, fine-tune the shipped one. Run again to resume."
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
    start.add_argument("--preset", choices=PRESETS, help="train this network from the start (default: fast)")
    start.add_argument("--init", metavar="DIR", help="train on from this model folder, or from `shipped`")
    parser.add_argument("--steps", type=number(int, 1), help=f"default: {_STEPS}, or {_FINE_TUNING_STEPS} to fine-tune")
    parser.add_argument("--batch-size", type=number(int, 2, 4096), default=16, help="default: %(default)s")
    parser.add_argument("--seed", type=number(int, 0), default=0)
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")

    parser = add_command(
        commands, "export", _export, "Write a model's ONNX file from its weights, checked against PyTorch."
    )
    parser.add_argument("model", type=Path, metavar="DIR", help="a model folder")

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
    photos = read_photo_set(args.photos, args.classes) if args.keep_labels else read_fruitless(args.photos)
    coco = label_photos(Runtime(args.model / ONNX), photos, args.out, args.sure, args.smallest)
    write_json(args.out, coco, indent=None)
    doubtful = sum(entry["iscrowd"] for entry in coco["annotations"])
    report = {"images": len(coco["images"]), "fruit": len(coco["annotations"]) - doubtful, "doubtful": doubtful}
    print_report(report)
    return report


def _train(args: argparse.Namespace) -> dict[str, Any]:
    if not args.synthetic and (args.preset or not args.photos):
        raise InputError("give --synthetic scenes to learn poses from, or --photos without --preset to fine-tune")
    with needs_training_packages():
        from seed_perception.training.trainer import Plan, train

    init = args.init or (None if args.synthetic else "shipped")
    plan = Plan(
        steps=args.steps or (_STEPS if args.synthetic else _FINE_TUNING_STEPS),
        preset=args.preset or "fast",
        init=SHIPPED if init == "shipped" else Path(init) if init else None,
        synthetic=tuple(args.synthetic),
        photos=tuple(args.photos),
        classes=tuple(args.classes),
        backgrounds=tuple(args.backgrounds),
        batch_size=args.batch_size,
        seed=args.seed,
    )
    losses = train(plan, args.out, args.device)
    return {"losses": losses, **_export(argparse.Namespace(model=args.out, overwrite=True))}


def _export(args: argparse.Namespace) -> dict[str, Any]:
    with needs_training_packages():
        from seed_perception.training.export import export
        from seed_perception.training.weights import load_network

    network = load_network(args.model)
    claim_file(args.model / ONNX, args.overwrite)
    difference = export(network, args.model / ONNX)
    print(f"{args.model / ONNX} is within {difference:.1e} of PyTorch. Use it with --model {args.model}")
    return {"model": str(args.model), "difference_from_pytorch": difference}
