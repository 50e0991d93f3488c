"""Archives for tests, and what a scan makes of a source."""

import io
import json
import re
import tarfile
import zipfile
from hashlib import sha256

import pixmill
from pixmill.settings.recipe import SPLITS, Recipe, SourceOptions
from pixmill.sources.scan import scan


def tar_bytes(files, compression="", **options):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}", **options) as archive:
        for name, content in files.items() if isinstance(files, dict) else files:
            member = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                (member.type, member.linkname), content = content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zip_bytes(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def own_names(*names):
    """Files whose content is their name, so that a mix-up shows."""
    return {name: name.encode() for name in names}


def as_older_release(description, out, **options):
    """Convert, and leave a manifest like those from before descriptions."""
    pixmill.convert(description, out, workers=1, **options)
    manifest = json.loads((out / "manifest.json").read_bytes())
    del manifest["description"], manifest["is_described"]
    manifest["recipe"]["reading"] = 3
    (out / "manifest.json").write_bytes(content := json.dumps(manifest).encode())
    sums = re.sub(rb"\w+(?= .manifest.json)", sha256(content).hexdigest().encode(), (out / "SHA256SUMS").read_bytes())
    (out / "SHA256SUMS").write_bytes(sums)
    return out


class Scanned:
    def __init__(self, *paths, labels=(), label_map=None, classes=None, layout="auto", **options):
        recipe = Recipe(classes=classes, layout=layout, source=SourceOptions(**options))
        self.listing, self.findings = listing, findings = scan(paths, recipe, (), labels, label_map)
        self.classes, self.said = listing.classes, "\n".join(findings.notes + findings.warnings)
        self.ids = dict(zip(listing.keys, listing.labels.tolist(), strict=True))
        assert len(self.ids) == len(listing)
        self.labels = {key: listing.classes[label] if label >= 0 else None for key, label in self.ids.items()}
        self.splits = {key: (*SPLITS, None)[s] for key, s in zip(listing.keys, listing.splits, strict=True)}

    @property
    def contents(self):
        return dict(zip(self.listing.keys, self.listing.read(), strict=True))
