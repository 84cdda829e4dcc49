import base64
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from PIL import Image

from fruit_core.categories import CATEGORY_NAMES
from straw6d_sim.cli import main
from straw6d_sim.layouts import Recipe, make_scene
from straw6d_sim.produce.wardrobe import VARIANTS, find_maps, painted_skin, read_skin

BLUE = (20, 40, 220)


def save(path, colour, size=(64, 64)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).save(path)


@pytest.mark.parametrize("name", CATEGORY_NAMES[1:])
def test_skins_span_ripeness_join_at_the_seam_and_follow_their_seed(name):
    skins = [painted_skin(1, name, variant) for variant in range(0, VARIANTS, 7)]
    assert np.ptp([skin.ripeness for skin in skins]) > 0.3
    maps = np.array([skin.albedo for skin in skins], float)
    assert abs(maps[:, :, 0] - maps[:, :, -1]).mean() < 2 * abs(np.diff(maps, axis=2)).mean()
    assert not np.array_equal(skins[0].albedo, painted_skin(2, name, 0).albedo)


def test_written_maps_read_back_and_are_not_overwritten(tmp_path, capsys):
    command = ["textures", str(tmp_path), "--categories", "pear,strawberry", "--variants", "2"]
    assert main(command) == 0
    paths = find_maps(tmp_path)
    assert [path.parent.name for path in paths] == ["pear", "pear", "strawberry", "strawberry"]
    read, painted = read_skin(paths[1]), painted_skin(0, "pear", 1, 2)
    np.testing.assert_array_equal([read.albedo, read.normal_map], [painted.albedo, painted.normal_map])
    assert read.ripeness == painted.ripeness

    save(paths[0], BLUE)
    assert main(command) == 0
    assert main([*command, "--seed", "1"]) == 1
    assert "another seed" in capsys.readouterr().err
    assert Image.open(paths[0]).size == (64, 64)
    assert main([*command, "--seed", "1", "--overwrite"]) == 0
    assert Image.open(paths[0]).size != (64, 64)


def test_a_users_maps_and_swatches_reach_the_fruit(tmp_path):
    save(tmp_path / "maps/strawberry/mine.JPG", BLUE, (700, 90))
    save(tmp_path / "swatches/apple/mine.png", BLUE)
    sources = ["--maps", str(tmp_path / "maps"), "--swatches", str(tmp_path / "swatches"), "--seed", "1"]
    assert main(["textures", str(tmp_path / "out"), *sources]) == 0
    apple, _ = maps = find_maps(tmp_path / "out")
    albedo = read_skin(apple).albedo
    assert albedo[len(albedo) // 2].mean(0).argmax() == 2
    assert albedo[[0, -1], :, 2].mean() < 70, "the calyx and the stem's hollow are painted on top"
    recipe = Recipe(1, "produce", "studio", 1, categories=("apple", "strawberry"), textures=maps)
    fruits = [fruit for index in range(5) for fruit in make_scene(recipe, index).fruits]
    blue = {one.category for one in fruits if (one.body.material.albedo.argmax(2) == 2).mean() > 0.15}
    assert blue == {"apple", "strawberry"}


@pytest.mark.parametrize(
    ("file", "content", "named"),
    [
        ("apples/a.png", None, "choose from"),
        ("a.png", None, "named for their category"),
        ("apple/a.png", "not a picture", "a.png"),
        ("pear/skins.json", '{"b.png": {"ripeness": 7}}', "skins.json"),
    ],
)
def test_bad_maps_are_named(tmp_path, capsys, file, content, named):
    if content:
        save(tmp_path / "maps" / file.split("/")[0] / "b.png", BLUE)
        (tmp_path / "maps" / file).write_text(content)
    else:
        save(tmp_path / "maps" / file, BLUE)
    assert main(["textures", str(tmp_path / "out"), "--maps", str(tmp_path / "maps")]) == 1
    assert named in capsys.readouterr().err.splitlines()[-1]


@pytest.fixture
def stand_in(monkeypatch):
    """A loopback server in the place of Gemini's. It gives the queued `replies`, and after them a blue picture."""
    pytest.importorskip("google.genai")
    picture = io.BytesIO()
    Image.new("RGB", (96, 96), BLUE).save(picture, "PNG")
    part = {"inlineData": {"mimeType": "image/png", "data": base64.b64encode(picture.getvalue()).decode()}}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append((self.path, self.headers["x-goog-api-key"], body))
            status, reply = server.replies.pop(0) if server.replies else server.success
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.replies = [], []
        server.success = 200, {"candidates": [{"content": {"parts": [{"text": "Here it is."}, part]}}]}
        for name in ("GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("GEMINI_API_KEY", "made-up")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_edits_go_through_the_sdk_and_resume_without_paying_twice(stand_in, tmp_path, capsys):
    command = ["textures", str(tmp_path), "--categories", "long_pepper", "--variants", "2", "--edit", "--model", "next"]
    stand_in.replies += [stand_in.success, (403, {"error": {"code": 403, "message": "Billing is off."}})]
    assert main(command) == 1
    assert "Billing is off." in capsys.readouterr().err.splitlines()[-1]
    stand_in.replies += [(200, {"candidates": [{"content": {"parts": [{"text": "I would rather not."}]}}]})]
    assert main(command) == 1
    assert "no image: I would rather not." in capsys.readouterr().err
    assert main(command) == 0

    assert len(stand_in.requests) == 4
    path, key, body = stand_in.requests[0]
    assert path.endswith("/models/next:generateContent") and key == "made-up"
    assert "IMAGE" in body["generationConfig"]["responseModalities"]
    text, image = body["contents"][0]["parts"]
    assert "long pepper that is unripe" in text["text"]
    sent = np.asarray(Image.open(io.BytesIO(base64.urlsafe_b64decode(image["inlineData"]["data"]))))
    np.testing.assert_array_equal(sent, painted_skin(0, "long_pepper", 0, 2).albedo)
    skins = [read_skin(path) for path in find_maps(tmp_path)]
    assert [skin.ripeness for skin in skins] == [0, 1]
    np.testing.assert_array_equal(skins[1].albedo, np.full_like(sent, BLUE))


def test_editing_needs_a_key(stand_in, tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("GEMINI_API_KEY")
    assert main(["textures", str(tmp_path), "--edit"]) == 1
    assert "GEMINI_API_KEY" in capsys.readouterr().err
    assert not stand_in.requests and not any(tmp_path.iterdir())
