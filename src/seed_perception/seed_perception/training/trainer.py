"""Trains a model folder's networks: from the start, onward from a model, or fine-tuned on boxes alone. Resumable."""

import copy
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from fruit_core.catalogue import write_catalogue
from fruit_core.categories import CATEGORIES
from fruit_core.errors import InputError, blame
from fruit_core.files import claim_resumable, read_json
from seed_perception.model_folder import CROPS, DETECTOR, FORMAT_VERSION, ModelInfo
from seed_perception.presets import CROP_PRESETS, PRESETS
from seed_perception.training import team
from seed_perception.training.backbones import MobileNetTrunk
from seed_perception.training.batches import FINE_TUNING_SHARES, SHARES, Batches
from seed_perception.training.crop_batches import CropBatches
from seed_perception.training.crop_losses import CropLosses
from seed_perception.training.crop_network import CropNetwork
from seed_perception.training.examples import photo_examples, rendered_examples
from seed_perception.training.export import export_crops, export_detector
from seed_perception.training.losses import Batch, detector_losses
from seed_perception.training.network import Network
from seed_perception.training.patches import Cutter
from seed_perception.training.photometric import recolour
from seed_perception.training.plan import Plan
from seed_perception.training.session import Session, half_precision
from seed_perception.training.teaching import label_axes
from seed_perception.training.weights import load_crop_network, load_detector, own_state, write_tensors
from seed_perception.training.workers import mapped

_RECORD, _CHECKPOINT, _CROP_CHECKPOINT = "training.json", "checkpoint.safetensors", "crops.checkpoint.safetensors"
_FINE_TUNING_RATE = 0.15
_PHOTO_COPIES = 2
"""Each is degraded in its own way."""


def train(plan: Plan, out: Path, device_name: str = "auto") -> dict[str, Any]:
    """Train into the model folder `out`, or carry on from its checkpoints, and export. Returns a report."""
    with team.joined(device := _device(device_name), out) as folder:
        return _train_both(plan, folder, device)


def _train_both(plan: Plan, out: Path, device: torch.device) -> dict[str, Any]:
    start = ModelInfo.read(plan.init) if plan.init else None
    info = _outcome(plan, start)
    settings = {field.name: str(value) for field in fields(plan) if (value := getattr(plan, field.name)) is not None}
    claim_resumable(out / _RECORD, {"format_version": FORMAT_VERSION, **settings})
    if len(plan.catalogue) > len(CATEGORIES):
        write_catalogue(out, plan.catalogue)
    if start and plan.init:
        for files, fresh in ((DETECTOR, plan.preset), (CROPS, plan.crop_preset)):
            if not fresh and not (out / files.weights).exists():
                files.copy(plan.init, out)
    info.write(out)
    report: dict[str, Any] = {}
    if plan.only != "crops":
        report |= _train_detector(plan, out, device)
    if info.crop_preset and plan.only != "detector":
        report["crops"] = _train_crops(plan, out, device)
    return report


def _outcome(plan: Plan, start: ModelInfo | None) -> ModelInfo:
    """What the model will be, if the plan makes sense."""
    if plan.fine_tuning and (plan.preset or plan.crop_preset or not (start and plan.photos)):
        raise InputError("give --synthetic scenes to learn poses from, or --photos with no preset to fine-tune")
    if not (start or plan.preset):
        raise InputError("give a detector's --preset, or a model to --init from")
    info = start or ModelInfo("", [])
    info = replace(info, preset=plan.preset or info.preset, crop_preset=plan.crop_preset or info.crop_preset)
    if plan.only == "crops" and (plan.preset or not info.crop_preset):
        raise InputError("--only crops needs a --crop-preset or a model that has a crop network, and no --preset")
    if plan.only == "detector" and plan.crop_preset:
        raise InputError("--only detector would leave the new --crop-preset untrained")
    names = [category.name for category in plan.catalogue]
    posed = set(info.categories)
    for scene in chain(*plan.scenes) if plan.synthetic else ():
        if len(posed) < len(names):
            with blame(scene):
                posed |= {names[pose["obj_id"] - 1] for pose in chain(*read_json(scene / "scene_gt.json").values())}
    boxed = {names[index] for photos in plan.photo_sets for photo in photos.photos for index in photo.categories}
    if unposed := boxed - posed:
        raise InputError(f"--photos label {', '.join(sorted(unposed))}, for which there are no poses to learn from")
    if plan.only and info.crop_preset and posed.intersection(names[len(CATEGORIES) :]) - set(info.categories):
        raise InputError("--only: both networks must learn a category of your own")
    return replace(info, categories=[name for name in names if name in posed])


def _train_detector(plan: Plan, out: Path, device: torch.device) -> dict[str, Any]:
    read = partial(rendered_examples, categories=plan.catalogue)
    batches = Batches(
        [list(chain(*mapped(read, scenes, device))) for scenes in plan.scenes],
        [photo_examples(photos) for photos in plan.photo_sets],
        [photo_examples(photos) for photos in plan.fruitless],
        plan.batch_size,
        plan.seed,
        FINE_TUNING_SHARES if plan.fine_tuning else SHARES,
    )
    torch.manual_seed(plan.seed)
    if plan.init and not plan.preset:
        network = load_detector(plan.init, plan.catalogue).to(device)
    else:
        network = Network(PRESETS[plan.preset or ""], plan.catalogue, pretrained=True).to(device)
    teacher = copy.deepcopy(network) if plan.fine_tuning else None

    def losses(network: Network, batch: Batch) -> dict[str, torch.Tensor]:
        batch = Batch(*(tensor.to(device) for tensor in batch))
        batch = batch._replace(images=recolour(batch.images))
        with half_precision(device):
            grid = network(batch.images)
        return detector_losses(network, grid, batch, teacher)

    session = _session(plan, network, losses, device)
    recent = session.run(
        lambda steps: mapped(batches.__getitem__, steps, device),
        out / _CHECKPOINT,
        lambda average: write_tensors(out / DETECTOR.weights, own_state(average)),
    )
    return _finish(session, recent, lambda: export_detector(load_detector(out), out / DETECTOR.onnx))


def _train_crops(plan: Plan, out: Path, device: torch.device) -> dict[str, Any]:
    torch.manual_seed(plan.seed)
    if plan.init and not plan.crop_preset:
        network = load_crop_network(plan.init, plan.catalogue).to(device)
    else:
        network = CropNetwork(CROP_PRESETS[plan.crop_preset or ""], plan.catalogue, pretrained=True).to(device)
    if plan.fine_tuning:
        # Boxes teach only what is fruit and how ripe, so poses and shapes stay exactly as they were.
        network.requires_grad_(False).kind.requires_grad_(True)
    photos = [
        (photo, not one.ripe_only) for one in plan.photo_sets * _PHOTO_COPIES + plan.fruitless for photo in one.photos
    ]
    team.fetch(out / DETECTOR.onnx)
    cutter = Cutter(network.preset.side, plan.catalogue, out / DETECTOR.onnx, plan.seed)
    patches = cutter.gather(list(chain(*plan.scenes)), photos, device)
    report: dict[str, Any] = {"patches": len(patches.category)}
    if plan.teacher:
        report["axes_labelled"] = label_axes(load_crop_network(plan.teacher, plan.catalogue).to(device), patches)
    batches, losses = (
        CropBatches(patches, network.preset.side, plan.crop_batch_size),
        CropLosses(plan.catalogue, device),
    )
    session = _session(plan, network, lambda network, _: losses(network, *batches.draw()), device)
    recent = session.run(
        iter, out / _CROP_CHECKPOINT, lambda average: write_tensors(out / CROPS.weights, own_state(average))
    )
    return report | _finish(session, recent, lambda: export_crops(load_crop_network(out), out / CROPS.onnx))


def _session(plan: Plan, network: Network | CropNetwork, losses: Callable, device: torch.device) -> Session:
    if device.type == "cpu" and isinstance(network.backbone, MobileNetTrunk):
        network.backbone.spare_cpu()
    # A few photos would spoil the batch statistics, so fine-tuning leaves them alone.
    network.train(not plan.fine_tuning)
    rate = network.preset.learning_rate * plan.rate * (_FINE_TUNING_RATE if plan.fine_tuning else 1)
    return Session(network, losses, rate, plan.budget, plan.seed)


def _finish(session: Session, losses: dict[str, float], export: Callable[[], float]) -> dict[str, Any]:
    difference = export() if team.LEADS else None
    return {"steps": session.done, "seconds": session.seconds, "losses": losses, "difference_from_pytorch": difference}


def _device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda: this PyTorch sees no CUDA device")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")
