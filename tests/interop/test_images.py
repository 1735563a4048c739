"""Pictures become the pixels that Pillow and transformers make of them."""

import io
import json
import tarfile

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from commands import export, samples_of, trainctl, write_job
from peer.runs import Run
from stand_ins import picture, save_image_model, save_pictures

SIDE = 24
LINEAR = {"layers": ["flatten", {"linear": {"features": 2}}]}


def image_job(folder, **data):
    return write_job(
        folder, model=LINEAR, data={"format": "images", "train": "photos", "size": SIDE, **data}
    )


def as_seen(file):
    image = ImageOps.exif_transpose(Image.open(file))
    if image.mode == "I;16":
        image = Image.fromarray((np.array(image) / 257).round().astype(np.uint8))
    white = Image.new("RGBA", image.size, "white")
    return np.array(Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"))


def assert_pixels(ours, theirs, levels=1):
    assert np.abs(ours.permute(1, 2, 0).numpy() * 255 - theirs).max() <= levels + 1e-3


def test_every_kind_of_file_reads_as_a_viewer_shows_it(tmp_path):
    folder = tmp_path / "photos/cat"
    folder.mkdir(parents=True)
    image = picture(0, (SIDE, SIDE))
    clear = image.copy()
    clear.putalpha(picture(1, (SIDE, SIDE)).convert("L"))
    for mode in ("RGB", "L", "CMYK"):
        image.convert(mode).save(folder / f"{mode}.JPG", format="JPEG")
    image.save(folder / "progressive.jpeg", progressive=True)
    image.save(folder / "really-png.jpg", format="PNG")
    for mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
        clear.convert(mode).save(folder / f"{mode}.Png", format="PNG")
    Image.fromarray(np.array(image.convert("L"), np.uint16) * 257).save(folder / "deep.png")
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        for kind in ("jpg", "png"):
            image.save(folder / f"turned-{orientation}.{kind}", exif=exif)
    files = sorted(folder.iterdir())
    for name in ("._RGB.JPG", ".DS_Store", "Thumbs.db", "../notes.txt"):
        (folder / name).write_text("no picture")
    for ours, file in zip(samples_of(image_job(tmp_path))["inputs"], files, strict=True):
        print(file.name)
        assert_pixels(ours, as_seen(file))


@pytest.mark.parametrize("family", ["resnet", "vit"])
def test_a_pretrained_model_gets_the_pixels_of_its_own_processor(tmp_path, family):
    processor = save_image_model(tmp_path / "model", family)
    files = save_pictures(tmp_path / "photos")
    job = write_job(
        tmp_path,
        model={"type": "pretrained", "from": "model", "classes": 2},
        data={"format": "images", "train": "photos"},
    )
    ours = samples_of(job)
    theirs = processor(list(map(Image.open, files)), return_tensors="pt")["pixel_values"]
    assert (ours["inputs"] - theirs).abs().max() <= 2 / 255 / 0.2
    assert ours["targets"].tolist() == [0, 0, 0, 1, 1, 1]
    trainctl("launch", job)
    folder = export(Run(tmp_path / "run"))
    assert json.loads((folder / "config.json").read_text())["id2label"] == {"0": "cat", "1": "dog"}
    assert type(processor).from_pretrained(folder).to_dict() == processor.to_dict()


def test_a_large_jpeg_is_decoded_smaller_to_nearly_the_same_pixels(tmp_path):
    (tmp_path / "photos/cat").mkdir(parents=True)
    picture(0, (960, 960)).save(tmp_path / "photos/cat/large.jpg", quality=95)
    whole = Image.open(tmp_path / "photos/cat/large.jpg")
    theirs = np.array(whole.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    assert_pixels(samples_of(image_job(tmp_path))["inputs"][0], theirs, levels=4)


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_webdataset_shards_hold_the_samples_of_the_folders(tmp_path, form):
    files = save_pictures(tmp_path / "photos")
    for shard, part in enumerate((files[:4], files[4:])):
        with tarfile.open(tmp_path / f"shard-{shard}.tar", "w", format=form) as archive:
            for i, file in enumerate(part):
                label = b"%d\n" % (file.parent.name == "dog")
                for kind, data in (("cls", label), ("json", b"{}"), ("jpg", file.read_bytes())):
                    member = tarfile.TarInfo(f"../{'long.' * 20}/{i}.{kind}")
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))
    expected = {name: one.clone() for name, one in samples_of(image_job(tmp_path)).items()}
    ours = samples_of(image_job(tmp_path, format="webdataset", train="shard-*.tar"))
    assert all(torch.equal(ours[name], tensor) for name, tensor in expected.items())
    (tmp_path / "shard-1.tar").write_bytes((tmp_path / "shard-1.tar").read_bytes()[:3000])
    assert "shard-1.tar" in trainctl("launch", tmp_path / "job.yaml", code=2).stderr


@pytest.mark.parametrize("labels", [1, 2], ids=["cifar-10", "cifar-100"])
def test_cifar_batches_are_read(tmp_path, labels):
    records = np.random.default_rng(0).integers(0, 100, (5, labels + 3072), dtype=np.uint8)
    records.tofile(tmp_path / "data_batch_1.bin")
    ours = samples_of(image_job(tmp_path, format="cifar", train="data_batch_*.bin", size=None))
    assert ours["targets"].tolist() == records[:, labels - 1].tolist()
    assert np.array_equal((ours["inputs"] * 255).round().flatten(1), records[:, labels:])


@pytest.mark.parametrize("fault", ["empty", "text", "cut-jpeg", "cut-png", "huge"])
def test_a_bad_image_is_named_or_else_counted_and_skipped(tmp_path, fault):
    bad = save_pictures(tmp_path / "photos")[1]
    picture(0).save(png := io.BytesIO(), format="PNG")
    jpeg = bad.read_bytes()
    size = jpeg.index(b"\xff\xc0") + 5
    faults = {
        "empty": b"",
        "text": b"<html>",
        "cut-jpeg": jpeg[:-200],
        "cut-png": png.getvalue()[:900],
    }
    bad.write_bytes(faults.get(fault, jpeg[:size] + b"\xf0\x00" * 2 + jpeg[size + 4 :]))
    job, everything = image_job(tmp_path), "train={batch: 6, steps: 1}"
    assert str(bad) in trainctl("launch", job, everything, code=2).stderr
    result = trainctl("launch", job, everything, "data.skip_bad=true", "--fresh")
    assert f"skipped 1 bad image: {bad}" in result.stdout + result.stderr
    assert Run(tmp_path / "run").series("samples") == [5]


def test_augmented_pictures_are_the_same_on_any_workers(tmp_path):
    save_pictures(tmp_path / "photos")
    job, losses = image_job(tmp_path, augment={"crop": 3, "flip": True}), []
    for change in ("cluster.workers=1", "cluster.workers=3", "data.augment=null"):
        trainctl("launch", job, "--fresh", "train={batch: 6, steps: 3}", change)
        losses.append(Run(tmp_path / "run").series("loss"))
    assert losses[1] == pytest.approx(losses[0], rel=1e-5)
    assert losses[2] != pytest.approx(losses[0], rel=1e-3)
