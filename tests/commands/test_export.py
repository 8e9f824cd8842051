"""Exports load without our packages, and travel through a loopback Hub with the real client."""

import base64
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import torch
from loopback import serving
from safetensors.torch import load_file

import cllmate
from cllmate import InputError
from llava_raster.forward import TreeLlava
from llava_raster.packing import Tree

pytestmark = pytest.mark.slow

# Runs the card's own code where our packages cannot be imported, and keeps what it computed.
STRANGER = """
import re, sys
sys.modules["cllmate"] = sys.modules["llava_raster"] = None
from safetensors.torch import save_file
exec(re.search("```python(.*?)```", open("shared/README.md").read(), re.DOTALL)[1])
kept = {"logits": model.float()(**inputs).logits[0, -1], "ids": inputs["input_ids"][0], "raster": raster[0]}
save_file({key: value.contiguous() for key, value in kept.items()}, "stranger.safetensors")
"""


@pytest.mark.parametrize(("recipe", "tower"), [("small", "dinov2"), ("paper", "clip"), ("large", "siglip")])
def test_plain_transformers_gives_our_logits(data, tiny, backbones, tmp_path, recipe, tower):
    short = {
        "model.tower": str(backbones / tower),
        "region": None,
        "split.test_from": "2019-01-01",
        "split.validation": 0,
    }
    network = cllmate.train(recipe, out=tmp_path / "run", **data, overrides=tiny | short).network
    folder = cllmate.export(tmp_path / "run", tmp_path / "shared")
    subprocess.run([sys.executable, "-c", STRANGER], cwd=tmp_path, check=True)

    theirs, tree = load_file(tmp_path / "stranger.safetensors"), Tree()
    (path,) = tree.plant([tuple(theirs["ids"].tolist())], network.raster_token)
    network.llava.to("cpu", torch.float32)
    ours = TreeLlava(network)(tree.take_row(path[-1:]) | network.pixel_inputs([theirs["raster"].numpy()]))
    torch.testing.assert_close(ours[0], theirs["logits"], atol=1e-4, rtol=1e-4)
    assert not [file.name for file in folder.iterdir() if str(backbones.parent).encode() in file.read_bytes()]
    assert "127.0.0.1" not in (folder / "recipe.toml").read_text()


class Hub:
    """As much of the Hub's HTTP API as creating, uploading to and downloading one model takes."""

    def __init__(self):
        self.private, self.files, self.blobs, self.commit = None, {}, {}, "0" * 40

    def __call__(self, request):
        path, url = request.path.split("?")[0], request.server.url
        if path.startswith("/blob/"):
            self.blobs[path.removeprefix("/blob/")] = request.body
            request.reply({})
        elif path == "/api/validate-yaml":
            request.reply({})
        elif request.headers["Authorization"] != "Bearer hf_token":
            request.reply({"error": "Invalid credentials"}, 401)
        elif path == "/api/repos/create":
            exists, asked = self.private is not None, json.loads(request.body)
            self.private = self.private if exists else asked.get("private", asked.get("visibility") == "private")
            request.reply({"url": f"{url}/ada/storms"}, 409 if exists else 200)
        elif "/preupload/" in path:
            names = [file["path"] for file in json.loads(request.body)["files"]]
            modes = [
                {"path": n, "uploadMode": "lfs" if "safetensors" in n else "regular", "shouldIgnore": False}
                for n in names
            ]
            request.reply({"files": modes})
        elif path.endswith("/objects/batch"):
            objects = json.loads(request.body)["objects"]
            actions = [o | {"actions": {"upload": {"href": f"{url}/blob/{o['oid']}"}}} for o in objects]
            request.reply({"transfer": "basic", "objects": actions})
        elif "/commit/" in path:
            for line in map(json.loads, request.body.splitlines()):
                if (value := line["value"]) and line["key"] in ("file", "lfsFile"):
                    self.files[value["path"]] = (
                        self.blobs[value["oid"]] if "oid" in value else base64.b64decode(value["content"])
                    )
            self.commit = hashlib.sha1(request.body).hexdigest()
            request.reply({"commitUrl": f"{url}/ada/storms/commit/{self.commit}", "commitOid": self.commit})
        elif "/tree/" in path:
            oids = {name: hashlib.sha1(data).hexdigest() for name, data in self.files.items()}
            request.reply(
                [{"type": "file", "path": n, "size": len(self.files[n]), "oid": oid} for n, oid in oids.items()]
            )
        elif match := re.fullmatch(r"/ada/storms/resolve/\w+/(.+)", path):
            data = self.files[match[1]]
            request.reply(data, **{"X-Repo-Commit": self.commit, "ETag": f'"{hashlib.sha1(data).hexdigest()}"'})
        elif path.startswith("/api/models/ada/storms"):
            siblings = [{"rfilename": name} for name in self.files]
            request.reply({"id": "ada/storms", "sha": self.commit, "private": self.private, "siblings": siblings})
        else:
            request.reply({"error": "Repository not found"}, 404, **{"X-Error-Code": "RepoNotFound"})


def test_a_pushed_model_is_private_and_forecasts_the_same_from_its_id(trained, data, tmp_path):
    def command(*arguments):
        variables = {
            "HF_ENDPOINT": server.url,
            "HF_HOME": str(tmp_path / "hf"),
            "HF_TOKEN": "hf_token",
            "HF_HUB_DISABLE_XET": "1",
        }
        environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")} | variables
        return subprocess.run(
            [sys.executable, "-m", "cllmate", *arguments], env=environment, cwd=tmp_path, capture_output=True, text=True
        )

    with serving(hub := Hub()) as server:
        pushed = command("export", trained / "model", "--out", "shared", "--push", "ada/storms")
        assert pushed.returncode == 0, pushed.stderr
        assert hub.private
        assert hub.files == {file.name: file.read_bytes() for file in (tmp_path / "shared").iterdir()}
        fetched = command("forecast", "ada/storms", "--weather", data["weather"], "--format", "json")
        inputs = [f"--{key}={path}" for key, path in data.items()]
        started = command("train", "--init=ada/storms", *inputs, "--set=init.share=0.01", "--out=next")
        assert "Starting from ada/storms" in started.stderr
        assert started.returncode == 0, started.stderr
        for name in "LICENSE", "secrets.txt":
            (tmp_path / "shared" / name).write_text("added by the user")
        assert command("export", trained, "--out", "shared", "--push", "ada/storms").returncode == 0
        assert {"LICENSE", "secrets.txt"}.intersection(hub.files) == {"LICENSE"}
        assert "does not download" in command("forecast", "ada/absent", "--weather", data["weather"]).stderr
        hub.private = False
        assert "is public" in command("export", trained, "--out", "shared", "--push", "ada/storms").stderr
    local = cllmate.forecast(trained / "model", data["weather"]).model_dump(mode="json")["forecasts"]
    assert json.loads(fetched.stdout)["forecasts"] == [forecast | {"similar": []} for forecast in local]  # no archive
    card = hub.files["README.md"].decode()
    assert all(words in card for words in ("simulated", "climatology", "not an official warning", "[stage2]"))


def test_an_export_never_replaces_a_model_or_a_users_folder(trained, tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    for out in trained, trained / "model", tmp_path:
        with pytest.raises(InputError, match="another --out"):
            cllmate.export(trained / "model", out)


@pytest.mark.parametrize(
    ("base", "tag", "name"),
    [("Meta-Llama-3-8B-Instruct", "llama3", "Meta Llama 3"), ("Llama-3.2-1B-Instruct", "llama3.2", "Llama 3.2")],
)
def test_an_export_of_llama_3_carries_its_licence_and_notice(trained, tmp_path, base, tag, name):
    model = shutil.copytree(trained / "model", tmp_path / "model")
    manifest = json.loads((model / "cllmate.json").read_text())
    manifest["recipe"]["model"]["llm"] = str(tmp_path / base)
    (model / "cllmate.json").write_text(json.dumps(manifest))
    (tmp_path / base).mkdir()
    with pytest.raises(InputError, match="with its licence"):
        cllmate.export(model, tmp_path / "shared")

    (tmp_path / base / "LICENSE.txt").write_text("The agreement")
    folder = cllmate.export(model, tmp_path / "shared")
    assert (folder / "LICENSE-llama.txt").read_text() == "The agreement"
    assert (folder / "NOTICE-llama.txt").read_text().startswith(f"{name} is licensed under the {name} Community")
    assert f"\nlicense: {tag}\n" in (folder / "README.md").read_text()
